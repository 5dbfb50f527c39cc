#pragma once

#include "layers/syscalls.hpp"
#include "policies/unit_syntax.hpp"

#include <map>

namespace stackrig {

/// Adds up a unit's SystemCallFilter= and SystemCallErrorNumber= lines, as systemd does.
class UnitFilter {
public:
    /// With this host's groups, for which it asks only if a line needs them.
    UnitFilter() = default;
    explicit UnitFilter(const SyscallGroups& groups) : groups_(&groups) {}

    void take_list(const Assignment& line);
    void take_error(const Assignment& line);

    /// Nothing if the lines leave no filter.
    [[nodiscard]] std::optional<SeccompRule> rule() const;
    /// The syscalls that the lines name, outside any group.
    [[nodiscard]] const Syscalls& named() const { return named_; }
    /// The names after a ~ that no syscall has, each with its FILE:LINE.
    [[nodiscard]] const std::map<std::string, std::string>& unknown() const { return unknown_; }
    /// The groups that the lines name, each with its first FILE:LINE.
    [[nodiscard]] const std::map<std::string, std::string>& named_groups() const {
        return named_groups_;
    }

private:
    /// Nothing if there is no such call or group.
    [[nodiscard]] std::optional<Syscalls> expand(const std::string& name) const;

    const SyscallGroups* groups_ = nullptr;
    /// The first list decides which kind the filter is.
    std::optional<SeccompRule::List> list_;
    /// Each listed call, with the action of its own that it may have.
    std::map<std::string, std::optional<std::uint32_t>> calls_;
    std::optional<std::uint32_t> refusal_;
    Syscalls named_;
    std::map<std::string, std::string> unknown_;
    std::map<std::string, std::string> named_groups_;
    std::size_t words_ = 0;
};

} // namespace stackrig
