#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

namespace stackrig {

struct AuditRecords {
    Strings records;
    /// Whether any were dropped, or may still be to come. What is not among the rest may have
    /// happened.
    bool lost = false;
};

struct AuditLimits {
    /// Nothing reads while the engine runs, so the kernel must hold all of a launch's records.
    int socket_bytes = 64 << 20;
    std::size_t records = 50'000;
};

/// The kernel's audit records from now on. It reads beside auditd, and needs none. Some are other
/// processes', so they only ever name suspects.
class AuditStream {
public:
    explicit AuditStream(AuditLimits limits = {});

    /// The records that have come. None if this host gives the rig none.
    AuditRecords drain();

private:
    AuditLimits limits_;
    Fd socket_;
    /// The kernel's count of the records that it has lost, if it tells.
    std::optional<std::uint32_t> lost_before_;
};

/// The value of `key=` in a record, without its quotes.
std::string audit_field(std::string_view record, std::string_view key);

} // namespace stackrig
