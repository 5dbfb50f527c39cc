#pragma once

#include "host/child.hpp"
#include "host/event_log.hpp"

#include <array>
#include <bitset>
#include <deque>
#include <map>
#include <set>
#include <sys/syscall.h>

namespace stackrig {

/// A step of confinement that /proc does not show, with its call and that call's first argument.
struct TracelessStep {
    const char* name;
    long call;
    unsigned selector;
};

inline constexpr std::array<TracelessStep, 4> traceless_steps{{
    {"own-session", SYS_setsid, 0},
    {"own-keyring", SYS_keyctl, 1},
    {"die-with-parent", SYS_prctl, 1},
    {"deny-write-execute", SYS_prctl, 65},
}};

/// The lives of the host's processes from now on, as the kernel tells them. It touches none.
class ProcessEvents : Uncopyable {
public:
    struct Call {
        Clock::time_point time;
        std::string program;
        WatcherEvent event;
    };

    struct Life {
        pid_t pid = 0;
        /// Null if it began before the rig looked.
        const Life* parent = nullptr;
        Clock::time_point began = {};
        /// The file name of the executable that it ran last.
        std::string program = {};
        /// When it last made an exec, and the name of its cgroup then.
        std::optional<Clock::time_point> execed = {};
        std::string cgroup = {};
        /// A digest of the arguments of that exec, or else of its parent's.
        std::uint32_t command = 0;
        /// Both are as they were at that exec, or else at its birth.
        std::optional<unsigned> securebits = {};
        std::uint32_t cgroups = 0;
        /// Its parent's, when it was born.
        std::uint32_t parents_cgroups = 0;
        /// Whether it is still the rig or systemd, on its way to a command.
        bool is_launcher = false;
        /// Its refused calls, and its execs of a setuid program that changed no ID.
        std::vector<Call> refusals = {};
        /// Its execs, and its first success at each call that changes something outside it.
        std::vector<Call> effects = {};
        /// Its mounts of a new file system, such as a proc or a tmpfs.
        std::vector<Call> new_file_systems = {};
        /// What each of those execs was given, which for a script is not its interpreter.
        Strings paths = {};
        /// The Landlock layers that it was born under, and that each thread has added.
        int inherited_layers = 0;
        std::map<pid_t, int> added_layers = {};
        /// Which of `traceless_steps` it has taken, or a process that it descends from.
        std::bitset<traceless_steps.size()> steps = {};
        /// Its working directory, as it has named it. Empty if that is not known.
        fs::path directory = {};
        /// Whether it has begun to trace another process.
        bool traces = false;
        std::optional<Clock::time_point> ended = {};
        /// A thread that a filter has killed speaks for its process.
        Exit exit = {};
        WatcherTraits traits = {};

        /// Nothing if it was born unseen.
        [[nodiscard]] std::optional<int> landlock_layers() const;
        /// Its first exec in that mount namespace, or in any for 0. Null if it has made none.
        [[nodiscard]] const Call* first_exec(std::uint32_t mount_namespace = 0) const;
        [[nodiscard]] bool descends_from(const std::set<const Life*>& others) const;
    };

    /// Takes in what has come. Call it often enough that the kernel's log does not wrap.
    void drain();
    [[nodiscard]] bool is_whole() const { return log_.is_whole(); }

    /// The latest process with that PID. It stays in place for as long as this object does.
    const Life& life_of(pid_t pid) { return find(pid); }
    [[nodiscard]] const std::deque<Life>& lives() const { return lives_; }

private:
    Life& find(pid_t pid);
    void take(const WatcherEvent& event);

    EventLog log_;
    std::deque<Life> lives_;
    std::map<pid_t, Life*> by_pid_;
};

} // namespace stackrig
