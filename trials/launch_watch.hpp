#pragma once

#include "host/process_events.hpp"
#include "trials/attempt.hpp"
#include "trials/older_namespaces.hpp"
#include "trials/refused_files.hpp"

namespace stackrig {

/// Picks one launch out of all that the host's processes do, and says who did what when.
class LaunchWatch : Uncopyable {
public:
    /// All that a command or a service does is its work. An engine first sets a sandbox up.
    explicit LaunchWatch(bool all_is_work) : all_is_work_(all_is_work) {}

    void drain() { events_.drain(); }

    /// These belong to the launch, with all that was started together with them.
    void follow(pid_t pid);
    void follow_cgroup(const std::string& name) { cgroups_.push_back(name); }
    /// Only what runs in this container belongs to the launch, from its exec on. Returns its first
    /// process: the one given, or for 0 one that has ended. Null if that has made no exec.
    const ProcessEvents::Life* follow_container(const std::string& id, pid_t first);
    /// What has entered the container from outside since then counts only for its refusals.
    void discount_visitors_since(Clock::time_point time) {
        discounted_.emplace_back(time, Clock::now());
    }
    /// How many different commands the container's first process and its descendants have run.
    [[nodiscard]] std::size_t programs_run();
    /// Follows the processes of a reading, and gives each its Landlock layers.
    void take(Reading& reading);

    /// The workload runs between these two.
    void begin_work();
    void end_work() { work_ended_ = Clock::now(); }

    /// What came before is no part of the launch.
    void ignore_before(Clock::time_point time) { since_ = std::max(since_, time); }
    /// For the next start of a service: what was last written into an attempt is done with.
    void move_on() { ignore_before(written_until_); }

    /// Adds the events so far, and the processes that have ended.
    void write_into(Attempt& attempt);

    /// Whether a descendant of a command has got away from the rig's tracer. What the command's own
    /// tracer drives, and never runs another program, is a part of that tracer.
    [[nodiscard]] bool has_escaped(const Tracer& tracer);

    /// Nothing while it runs.
    std::optional<Exit> exit_of(pid_t pid);

private:
    using Life = ProcessEvents::Life;

    /// What the engine's process or the workload's shell had when it was first read.
    struct Leader {
        Clock::time_point time;
        /// The inodes of its namespaces and its root, by their links in /proc/PID.
        std::map<std::string, std::uint64_t> inodes;
        std::uint32_t cgroups = 0;
    };

    void note_leader(pid_t pid);
    /// With what it had of its own within the sandbox of the leader above it.
    [[nodiscard]] Posture posture_at_exit(const Life& life) const;
    [[nodiscard]] std::vector<const Life*> members() const;
    /// When it began to run in the container, if it has.
    [[nodiscard]] std::optional<Clock::time_point> entry_of(const Life& life) const;
    [[nodiscard]] bool is_discounted(const Life& life) const;
    /// Those that a reading has shown, and those that they come from.
    [[nodiscard]] std::set<const Life*> shown_lives() const;
    [[nodiscard]] bool is_work(const Life& life, Clock::time_point time, bool in_guest) const;
    [[nodiscard]] std::vector<Refusal> refusals_of(const std::vector<const Life*>& lives,
                                                   bool in_guest) const;

    [[nodiscard]] std::vector<Effect> effects_of(const std::vector<const Life*>& lives) const;

    ProcessEvents events_;
    bool all_is_work_;
    std::set<const Life*> roots_;
    /// Those that a reading has shown.
    std::set<const Life*> read_;
    std::map<const Life*, Leader> leaders_;
    Strings cgroups_;
    const Life* init_ = nullptr;
    bool is_of_container_ = false;
    std::vector<std::pair<Clock::time_point, Clock::time_point>> discounted_;
    Clock::time_point since_ = Clock::now();
    Clock::time_point written_until_ = since_;
    std::optional<Clock::time_point> work_began_;
    std::optional<Clock::time_point> work_ended_;
    OlderNamespaces older_namespaces_;
    RefusedFiles files_;
};

} // namespace stackrig
