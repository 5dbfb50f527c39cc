#pragma once

#include "host/child.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"

namespace stackrig {

/// How a start, a stop or a restart ended.
struct JobResult {
    /// With `pending` the job goes on, and it is the rig that has stopped waiting.
    enum class Kind { done, failed, timed_out, pending };
    Kind kind = Kind::done;
    /// The manager's own word for it, such as "dependency".
    std::string word = "done";

    [[nodiscard]] bool ok() const { return kind == Kind::done; }
    [[nodiscard]] bool pending() const { return kind == Kind::pending; }
};

/// Where units and drop-ins are read from. Of two drop-ins with one name, only one is read.
struct UnitDirectories {
    /// It is emptied by a reboot, and /etc outranks it.
    fs::path runtime;
    /// It is emptied by a reboot, and outranks /etc.
    fs::path overriding;
    /// All that outrank /etc.
    std::vector<fs::path> above_etc;
};

/// What the code that edits the host needs of systemd. Every method throws Error if it is refused.
class ServiceManager : Uncopyable {
public:
    static constexpr Seconds patience{300};

    /// From now on it is that user's own manager, and not the system's.
    virtual void switch_to(const Account& /*user*/) {}

    virtual ~ServiceManager() = default;

    /// If not, nothing else may be asked of it.
    [[nodiscard]] virtual bool is_available() const = 0;
    [[nodiscard]] virtual UnitDirectories directories() const = 0;

    /// These two queue a job in the place of the unit's last, and wait for it.
    virtual JobResult restart(const std::string& unit, Milliseconds timeout) = 0;
    virtual JobResult stop(const std::string& unit, Milliseconds timeout) = 0;
    /// Goes on waiting for the last of those jobs.
    virtual JobResult wait(const std::string& unit, Milliseconds timeout) = 0;
    /// Sends a stopping service's main process SIGTERM again, if that is what it was sent.
    virtual void repeat_stop_signal(const std::string& unit) = 0;
    /// Kills a transient unit, and has it forgotten. It need not exist.
    virtual void discard(const std::string& unit) = 0;
    /// Also clears the unit's count of starts, which quick restarts run into.
    virtual void reset_failed(const std::string& unit) = 0;
    virtual void reload() = 0;

    virtual Strings loaded_units(const std::string& pattern) = 0;
    /// What a property such as TriggeredBy lists.
    virtual Strings related_units(const std::string& unit, const std::string& name) = 0;
    virtual bool is_loaded(const std::string& unit) = 0;
    virtual bool is_active(const std::string& unit) = 0;
    virtual bool is_stopping(const std::string& unit) = 0;
    /// How long a stop may take before systemd kills the service. Nothing if it never does.
    virtual std::optional<Milliseconds> stop_timeout(const std::string& unit) = 0;
    virtual std::vector<Process> processes(const std::string& unit) = 0;
    /// The pids.max of the unit's own cgroup, if it has one.
    virtual std::optional<fs::path> pids_max_file(const std::string& unit) = 0;
    /// The words of the service's main process, with variables filled in. None if it has none.
    virtual Strings command_line(const std::string& unit) = 0;
    /// How the service's last run ended, with its stop.
    virtual JobResult last_run(const std::string& unit) = 0;
    /// Why the service's main process could not be set up as its unit asks.
    virtual Expected<> check_set_up(const std::string& unit) = 0;
    /// Why, once it was set up, the kernel refused to execute its program.
    virtual Expected<> check_exec(const std::string& unit) = 0;
    /// The end of what the service has logged, on one line.
    virtual std::string last_log_lines(const std::string& unit) = 0;
};

/// This host's systemd. It is not spoken to until something is asked of it.
ServiceManager& host_services();

} // namespace stackrig
