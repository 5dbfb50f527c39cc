#pragma once

#include "host/bus.hpp"
#include "host/service_manager.hpp"
#include "host/text.hpp"

#include <chrono>
#include <map>

namespace stackrig {

/// Units and drop-ins here are gone after a reboot.
inline const fs::path runtime_units = "/run/systemd/system";

/// A unit's properties at one moment, as `Systemd::property` gives each.
struct UnitProperties {
    /// Throws Error if systemd does not answer.
    static UnitProperties of(const std::string& unit);
    /// Empty if this systemd, or this kind of unit, has no such property.
    [[nodiscard]] std::string operator[](const std::string& name) const;
    /// Whether an allow or deny list has anything in it. "no" alone is an empty deny list.
    [[nodiscard]] bool lists(const std::string& name) const {
        return !has(Strings{"", "no"}, (*this)[name]);
    }

    std::map<std::string, std::string> values;
};

/// A connection to this host's service manager. Every method throws Error if systemd refuses.
class Systemd final : public ServiceManager {
public:
    /// The exit status of a service whose working directory cannot be entered.
    static constexpr int chdir_status = 200;

    static bool is_running();
    /// It connects when it is first used, and again in a forked child.
    static Systemd& connection();

    /// A queued job, by its object path.
    struct Job {
        std::string path;
    };

    Job start_transient(const std::string& unit, const std::vector<Property>& properties);
    /// Takes in what systemd has announced. Nothing until the job has ended.
    std::optional<JobResult> result_of(const Job& job);
    /// Readable when systemd has announced something.
    int fd();

    void switch_to(const Account& user) override;
    [[nodiscard]] bool is_a_users() const { return user_.has_value(); }
    [[nodiscard]] bool is_available() const override { return is_running(); }
    [[nodiscard]] UnitDirectories directories() const override;
    JobResult restart(const std::string& unit, Milliseconds timeout) override;
    JobResult stop(const std::string& unit, Milliseconds timeout) override;
    JobResult wait(const std::string& unit, Milliseconds timeout) override;
    void repeat_stop_signal(const std::string& unit) override;
    void discard(const std::string& unit) override;
    void reset_failed(const std::string& unit) override;
    void reload() override;
    Strings loaded_units(const std::string& pattern) override;
    Strings related_units(const std::string& unit, const std::string& name) override;
    bool is_loaded(const std::string& unit) override;
    bool is_active(const std::string& unit) override;
    bool is_stopping(const std::string& unit) override;
    std::optional<Milliseconds> stop_timeout(const std::string& unit) override;
    std::vector<Process> processes(const std::string& unit) override;
    std::optional<fs::path> pids_max_file(const std::string& unit) override;
    Strings command_line(const std::string& unit) override;
    JobResult last_run(const std::string& unit) override;
    Expected<> check_set_up(const std::string& unit) override;
    Expected<> check_exec(const std::string& unit) override;
    std::string last_log_lines(const std::string& unit) override;

    int version();
    /// `interface` is "Unit" or "Service". The values of `Message::read_values` are joined by
    /// blanks.
    std::string property(const std::string& unit, const std::string& interface,
                         const std::string& name);
    UnitProperties properties(const std::string& unit);
    std::optional<Process> main_process(const std::string& unit);
    /// How the service's main process ended, once it has.
    std::optional<Exit> main_exit(const std::string& unit);

private:
    Systemd() = default;

    sd_bus* bus();
    void connect();
    Message request(const char* method);
    Message send(const Message& message);
    Message property_request(const std::string& unit, const char* method);
    Strings get(const std::string& unit, const std::string& interface, const std::string& name);
    Job queue(const Message& message);
    JobResult run_job(const char* method, const std::string& unit, Milliseconds timeout);
    std::string executors_words(const std::string& unit);

    /// Never freed: sd-bus forbids a forked child to touch its parent's connection.
    sd_bus* bus_ = nullptr;
    pid_t owner_ = 0;
    std::optional<Account> user_;
    std::map<std::string, std::optional<JobResult>> jobs_;
    std::map<std::string, Job> last_jobs_;
};

} // namespace stackrig
