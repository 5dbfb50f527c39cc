#pragma once

#include "host/error.hpp"
#include "host/text.hpp"
#include "host/wait.hpp"

#include <variant>

namespace stackrig {
class Journal;
} // namespace stackrig

namespace stackrig::undo {

// A step is recorded before its change is made, and may be cut short itself. So each one must
// cope with a change that was never made, was half made, or is already undone.

/// Removes the units, drop-ins, processes and cgroups whose names hold `id`.
struct Sweep {
    std::string id;
};

struct RemoveTree {
    std::string path;
};

/// Removes a folder or a mount point, unless someone has put something in it.
struct RemoveEmpty {
    std::string path;
};

/// Moves the original file back from `kept`. With no `kept`, there was none.
struct RestoreFile {
    std::string path;
    std::string kept;
    /// The SHA-256 of what the rig wrote, which tells its edit from someone else's.
    std::string written;
};

struct ReloadUnits {};

/// Restarts a unit that was active, and stops one that was not.
struct RestoreUnit {
    std::string unit;
    bool active = false;
    /// Whether the rig has limited its tasks. Taking the drop-in away is not enough to free a
    /// running service from that.
    bool limited = false;
};

struct UnloadAppArmor {
    std::string profile;
    /// The file that it was loaded from.
    std::string source = {};
};

struct RemoveSELinux {
    std::string module;
    /// The file that it was installed from.
    std::string source = {};
};

/// A command that takes something back, such as an engine's own.
struct CleanUp {
    static constexpr Milliseconds usual_timeout = Seconds{120};

    Strings command;
    /// Its key in the engine file.
    std::string key = {};
    Milliseconds timeout = usual_timeout;
    /// Whether there is known to be something to remove. If not, it may fail for that reason.
    bool must_pass = false;
};

/// Says that the other steps' units are this user's. It has nothing to undo itself.
struct UsersManager {
    std::string user;
};

using Step = std::variant<Sweep, RemoveTree, RemoveEmpty, RestoreFile, ReloadUnits, RestoreUnit,
                          UnloadAppArmor, RemoveSELinux, CleanUp, UsersManager>;

enum class Result {
    done,
    /// A clean-up failed, perhaps because its daemon is not back yet.
    worth_repeating,
    /// Someone else changed the file. Both versions are kept, and a person must choose.
    conflict,
};

/// Throws Error if the step fails and is still owed.
Result perform(const Step& step, const Journal& journal);

/// Says why it failed.
Expected<> run_clean_up(const CleanUp& step);

std::string describe(const Step& step);

} // namespace stackrig::undo
