#pragma once

#include "host/bus.hpp"
#include "host/child.hpp"

#include <map>

namespace stackrig {

/// Units and drop-ins here are gone after a reboot.
inline const fs::path runtime_units = "/run/systemd/system";

/// A connection to this host's service manager. Every method throws Error if systemd refuses.
class Systemd {
public:
    static constexpr Seconds patience{300};

    static bool is_running();
    /// This process's connection. A forked child gets one of its own.
    static Systemd& connection();

    /// A queued job, by its object path.
    struct Job {
        std::string path;
    };

    Job start_transient(const std::string& unit, const std::vector<Property>& properties);
    /// Takes in what systemd has announced. "done", "failed" and so on, once the job has ended.
    std::optional<std::string> result_of(const Job& job);
    /// Readable when systemd has announced something.
    [[nodiscard]] int fd() const;

    /// Each of these waits, and returns the job's result.
    std::string restart(const std::string& unit, Milliseconds timeout = patience);
    std::string stop(const std::string& unit);

    /// Sends SIGKILL to a service's main process, if it has one.
    void kill(const std::string& unit);
    /// Kills a transient unit, and has systemd forget it. It need not exist.
    void discard(const std::string& unit);
    /// Also clears the unit's count of starts, which quick restarts run into.
    void reset_failed(const std::string& unit);
    void reload();

    int version();
    Strings loaded_units(const std::string& pattern);
    /// `interface` is "Unit" or "Service". Numbers come as text.
    std::string property(const std::string& unit, const std::string& interface,
                         const std::string& name);
    /// What a property such as TriggeredBy lists.
    Strings related_units(const std::string& unit, const std::string& name);
    std::optional<Process> main_process(const std::string& unit);
    bool is_active(const std::string& unit);
    /// How the service's main process ended, once it has.
    std::optional<Exit> main_exit(const std::string& unit);

private:
    Systemd();

    Message request(const char* method);
    Message send(const Message& message);
    Message get(const std::string& unit, const std::string& interface, const std::string& name);
    Job queue(const Message& message);
    std::string run_job(const char* method, const std::string& unit, Milliseconds timeout);

    std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> bus_;
    std::map<std::string, std::optional<std::string>> jobs_;
};

/// What went wrong if a service's exit is one that systemd uses for a failed set-up.
std::optional<std::string> setup_failure(const Exit& exit);

} // namespace stackrig
