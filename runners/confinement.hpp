#pragma once

#include "host/identity.hpp"
#include "layers/filter.hpp"

namespace stackrig {

/// Rules that a process puts on itself, between fork and exec. All that needs a library's work is
/// done beforehand.
class Confinement {
public:
    /// `id` names the cgroup that a pids limit needs. The caller sweeps it away.
    Confinement(const std::vector<Rule>& rules, std::string id, std::optional<Account> user = {});

    /// Throws Error. Once it has returned, a filter may forbid every call but execve.
    void apply() const;

private:
    template <typename Wanted>
    const Wanted* find() const;

    std::vector<Rule> rules_;
    std::string id_;
    std::optional<Account> user_;
    Filter filter_;
};

} // namespace stackrig
