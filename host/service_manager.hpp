#pragma once

#include "host/child.hpp"
#include "host/expected.hpp"
#include "host/fd.hpp"

namespace stackrig {

/// How a start, a stop or a restart ended.
struct JobResult {
    enum class Kind { done, failed, timed_out };
    Kind kind = Kind::done;
    /// The manager's own word for it, such as "dependency".
    std::string word = "done";

    [[nodiscard]] bool ok() const { return kind == Kind::done; }
};

/// What the code that edits the host needs of systemd. Every method throws Error if it is refused.
class ServiceManager {
public:
    static constexpr Seconds patience{300};

    ServiceManager() = default;
    ServiceManager(const ServiceManager&) = delete;
    ServiceManager& operator=(const ServiceManager&) = delete;
    virtual ~ServiceManager() = default;

    /// If not, nothing else may be asked of it.
    [[nodiscard]] virtual bool is_available() const = 0;
    /// Units and drop-ins here are gone after a reboot.
    [[nodiscard]] virtual fs::path runtime_directory() const = 0;

    virtual JobResult restart(const std::string& unit, Milliseconds timeout) = 0;
    virtual JobResult stop(const std::string& unit, Milliseconds timeout) = 0;
    /// Sends SIGKILL to a service's main process, if it has one.
    virtual void kill(const std::string& unit) = 0;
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
    /// The words of the service's main process, with variables filled in. None if it has none.
    virtual Strings command_line(const std::string& unit) = 0;
    /// How the service's last run ended, with its stop.
    virtual JobResult last_run(const std::string& unit) = 0;
    /// Why the service's main process never got as far as its program.
    virtual Expected<> check_set_up(const std::string& unit) = 0;
    /// The end of what the service has logged, on one line.
    virtual std::string last_log_lines(const std::string& unit) = 0;
};

/// This host's systemd. It is not spoken to until something is asked of it.
ServiceManager& host_services();

} // namespace stackrig
