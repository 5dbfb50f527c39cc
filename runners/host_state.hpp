#pragma once

#include "engines/engine.hpp"
#include "host/error.hpp"
#include "host/journal.hpp"
#include "host/service_control.hpp"
#include "host/wait.hpp"
#include "runners/placement.hpp"

#include <map>

namespace stackrig {

/// Why a host-wide change did not come up.
struct ApplyFailure {
    enum class Kind {
        /// The route could not be set up.
        rejected,
        /// The route took the policy, and the service failed under it.
        failed,
        timed_out,
    };
    Kind kind;
    std::string detail;
};

/// How a service is stopped before it starts again.
struct Interruption {
    /// Whether its processes are killed, which only the lab may do.
    bool crash = false;
    std::function<void()> while_stopped = [] {};
    /// Takes that back, so that the service can run under its own files again.
    std::function<void()> if_it_stays_down = [] {};
};

/// The host-wide edits that are in force. It goes straight from one stack's edits to the next's,
/// so that a restart serves both an undo and an apply, and all the engines of a daemon. It uses the
/// journal's service manager.
class HostState {
public:
    HostState(Journal& journal, fs::path folder)
        : journal_(journal), services_(journal.services()), folder_(std::move(folder)) {}

    /// Whether going to this stack's edits would change anything.
    [[nodiscard]] bool differs_from(const Stack& stack) const;
    /// Throws UndoError if a service does not come back from the edits before, or will not stop.
    std::optional<ApplyFailure> move_to(const Stack& stack, Milliseconds timeout);
    [[nodiscard]] bool has_failed() const { return failure().has_value(); }
    /// Counts the moves. An image may be gone after one.
    [[nodiscard]] int generation() const { return generation_; }
    /// How often it has started a service.
    [[nodiscard]] int restarts() const { return restarts_; }
    /// The edits in force, for the record.
    [[nodiscard]] const Strings& edits() const { return edits_; }
    /// Removes something that a daemon can see only under the edits in force, before they are taken
    /// back. The last move must not have failed.
    void owe_before_next_move(const undo::CleanUp& step);

    /// Stops a service and starts it again, under the edits in force. A restart would hide how the
    /// stop went, and one that is not clean is a failure.
    std::optional<ApplyFailure> stop_and_start(const std::string& unit, Milliseconds timeout,
                                               const Interruption& interruption = {});

    /// Starts a stopped service. The journal stops it again, and what it pulled in.
    Expected<> start_service(const std::string& unit);

private:
    using Entries = std::vector<Journal::Entry>;

    /// Those that have read the edited files, and must read them again when they change.
    struct Readers {
        Strings services;
        bool systemd;
    };

    /// The files are written, and their readers run under them. With no edits, both are empty.
    struct InForce {
        Entries files;
        Readers readers;
        /// These run while the readers still have the edits.
        Entries clean_ups = {};
    };
    /// The edits were turned down before anything restarted. All runs under the original files.
    struct Refused {
        ApplyFailure failure;
    };
    /// The files are written, and a service is down under them.
    struct Down {
        InForce edits;
        ApplyFailure failure;
    };
    using State = std::variant<InForce, Refused, Down>;

    [[nodiscard]] std::optional<ApplyFailure> failure() const;

    // The steps of a move, in order.
    Readers withdraw();
    void owe_restarts(const HostChange& change, const Readers& stale);
    Expected<Entries> write(const HostChange& change);
    State restart_under(const HostChange& change, Entries files, Readers stale,
                        Milliseconds timeout);

    void take_back(Entries entries);
    void bring_back(const Readers& readers);
    void note_stopped(const std::string& unit);
    std::optional<ApplyFailure> restart_under_policy(const std::string& unit, bool by_drop_in,
                                                     Milliseconds timeout);

    Journal& journal_;
    ServiceManager& services_;
    fs::path folder_;
    std::string key_;
    int generation_ = 0;
    int restarts_ = 0;
    Strings edits_;
    State state_ = InForce{{}, {{}, false}};
    /// The restarts and the reload that the journal owes once the files are back.
    Entries owed_;
    /// The longest that each service has taken to stop with no edit in force.
    std::map<std::string, Milliseconds> usual_stops_;
};

/// Loads profiles and modules for the length of a run. It never replaces or unloads one that it
/// did not load.
class LsmLoader {
public:
    LsmLoader(Journal& journal, fs::path folder) : journal_(journal), folder_(std::move(folder)) {}

    /// Makes sure that the kernel knows the rule's label. Says why not, with the fix.
    Expected<> provide(const Rule& rule);
    /// Whether the label was there before the run, so that its text may not be the rule's.
    [[nodiscard]] bool was_preloaded(const Rule& rule) const;

    /// How long it took to load the last SELinux module.
    [[nodiscard]] Milliseconds relink_time() const { return relink_time_; }

private:
    void load(const AppArmorRule& rule);
    void load(const SELinuxRule& rule);

    Journal& journal_;
    fs::path folder_;
    std::map<std::string, Expected<>> answers_;
    std::set<std::string> loaded_;
    Milliseconds relink_time_{};
};

/// The domain that a launch needs under SELinux when no policy gives it one.
SELinuxRule base_domain();
bool needs_base_domain(const Engine& engine);

} // namespace stackrig
