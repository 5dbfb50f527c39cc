#pragma once

#include "host/child.hpp"

#include <map>
#include <set>

namespace stackrig {

/// The processes that the kernel has seen fork and die from now on, anywhere on the host. It
/// touches none of them.
class ProcessEvents : Uncopyable {
public:
    ProcessEvents();
    ~ProcessEvents();

    /// Takes in what has come. Call it often enough that the kernel's queue does not fill.
    void drain();
    /// False if events were lost, or this host gives the rig none, as in a container.
    [[nodiscard]] bool complete() const { return heard_ && !overflowed_; }
    /// How each process ended that has not ended well, of `members` and all that were launched with
    /// them.
    [[nodiscard]] std::map<pid_t, Exit> failed_among(const std::set<pid_t>& members) const;

    /// The descendants of `root`, and whether each has made an exec.
    [[nodiscard]] std::map<pid_t, bool> descendants_of(pid_t root) const;

    /// Whether a process other than this one has begun to trace it.
    [[nodiscard]] bool was_traced_by_another(pid_t pid) const {
        return traced_by_others_.contains(pid);
    }

private:
    /// The oldest of a process and its ancestors whose fork was heard.
    [[nodiscard]] pid_t first_in_line(pid_t pid) const;
    [[nodiscard]] bool descends_from(pid_t pid, const std::set<pid_t>& roots) const;
    [[nodiscard]] bool subscribe(bool listen) const;

    Fd socket_;
    std::map<pid_t, pid_t> parents_;
    /// By process. A kill of a whole process is reported for each of its threads.
    std::map<pid_t, Exit> failed_;
    std::set<pid_t> have_execed_;
    std::set<pid_t> traced_by_others_;
    bool heard_ = false;
    bool overflowed_ = false;
};

} // namespace stackrig
