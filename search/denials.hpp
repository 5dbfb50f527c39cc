#pragma once

#include "host/text.hpp"

namespace stackrig {

/// What an AppArmor audit record asks for.
struct Access {
    /// A rule without its comma, such as `capability chown`; or a file's path, as it is.
    std::string subject;
    /// For a file: letters of "rwlkmx".
    std::string permissions = {};

    /// Without its comma. A letter of the path that would be markup becomes `?`.
    [[nodiscard]] std::string rule() const;
};

/// Nothing if the record is not of this profile's, or asks for nothing that a rule can give.
std::optional<Access> apparmor_access(const std::string& record, const std::string& profile);

/// "TARGET:CLASS PERMISSION" for each that the record denies to `domain`.
Strings selinux_denials(const std::string& record, const std::string& domain);

/// A CIL statement that allows one such denial.
std::string cil_allowing(const std::string& domain, const std::string& denial);

} // namespace stackrig
