#pragma once

#include "host/expected.hpp"
#include "host/journal.hpp"
#include "host/wait.hpp"
#include "runners/host_change.hpp"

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

/// The host-wide edits that are in force. It goes straight from one stack's edits to the next's,
/// so that a restart serves both an undo and an apply, and all the engines of a daemon.
class HostState {
public:
    HostState(Journal& journal, fs::path folder) : journal_(journal), folder_(std::move(folder)) {}

    /// Whether going to this stack's edits would change anything.
    [[nodiscard]] bool differs_from(const Stack& stack) const;
    /// Throws UndoError if a service does not come back from the edits before.
    std::optional<ApplyFailure> move_to(const Stack& stack, Milliseconds timeout);
    [[nodiscard]] bool has_failed() const { return failure_.has_value(); }
    /// Counts the moves. An image may be gone after one.
    [[nodiscard]] int generation() const { return generation_; }
    /// The edits in force, for the record.
    [[nodiscard]] const Strings& edits() const { return edits_; }

    /// Stops a service and starts it again, under the edits in force. A restart would hide how the
    /// stop went, and one that is not clean is a failure.
    std::optional<ApplyFailure> stop_and_start(const std::string& unit, Milliseconds timeout);

    /// Starts a stopped service. The journal stops it again, and what it pulled in.
    Expected<> start_service(const std::string& unit);

private:
    void note_stopped(const std::string& unit);
    std::optional<ApplyFailure> write(const HostChange& change);
    void bring_back(const Strings& units, bool reload);

    Journal& journal_;
    fs::path folder_;
    std::string key_;
    int generation_ = 0;
    std::optional<ApplyFailure> failure_;
    Strings edits_;

    std::vector<Journal::Entry> files_;
    /// The restarts and the reload that are owed once the files are back.
    std::vector<Journal::Entry> owed_;
    Strings restarted_;
    bool reloaded_ = false;
};

/// The active units that would stop with this one, and not start with it again.
Strings dependants_of(const std::string& unit);

/// A line for each edit, command and restart.
Strings describe(const HostChange& change);

} // namespace stackrig
