#pragma once

#include "host/fd.hpp"
#include "host/text.hpp"

namespace stackrig {

/// The kernel's audit records from now on. It reads beside auditd, and needs none. Records are
/// lost under load, and some are other processes', so they only ever name suspects.
class AuditStream {
public:
    AuditStream();

    /// The records that have come. Empty if this host gives the rig none.
    Strings drain();

private:
    Fd socket_;
};

/// The value of `key=` in a record, without its quotes.
std::string audit_field(std::string_view record, std::string_view key);

} // namespace stackrig
