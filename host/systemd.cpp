#include "host/systemd.hpp"

#include "host/cgroups.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/process.hpp"

#include <fmt/format.h>
#include <span>
#include <systemd/sd-bus.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr const char* service = "org.freedesktop.systemd1";
constexpr const char* root_path = "/org/freedesktop/systemd1";
constexpr const char* manager = "org.freedesktop.systemd1.Manager";

std::string path_of(const std::string& unit) {
    char* encoded = nullptr;
    check_bus(sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &encoded));
    const std::unique_ptr<char, void (*)(void*)> owner(encoded, std::free);
    return encoded;
}

/// Jobs and services have one word for a timeout, and each its own for success.
JobResult result_named(const std::string& word) {
    if (word == "done" || word == "success") {
        return {JobResult::Kind::done, word};
    }
    return {word == "timeout" ? JobResult::Kind::timed_out : JobResult::Kind::failed, word};
}

} // namespace

ServiceManager& host_services() {
    return Systemd::connection();
}

bool Systemd::is_running() {
    return is_present(runtime_units);
}

Systemd& Systemd::connection() {
    static Systemd shared;
    return shared;
}

sd_bus* Systemd::bus() {
    if (owner_ != getpid()) {
        connect();
    }
    return bus_;
}

void Systemd::switch_to(const Account& user) {
    user_ = user;
    owner_ = 0;
}

void Systemd::connect() {
    // Root's private socket spares a hop through dbus-daemon, which may be absent, and which
    // under SELinux may not be handed the rig's pipes.
    const bool direct = geteuid() == 0;
    sd_bus* bus = nullptr;
    check_bus(direct ? sd_bus_new(&bus) : sd_bus_open_system(&bus));
    std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> opening(bus, sd_bus_unref);
    if (direct) {
        const fs::path socket = (user_ ? user_->runtime_directory() : "/run") / "systemd/private";
        check_bus(sd_bus_set_address(bus, ("unix:path=" + socket.string()).c_str()));
        check_bus(sd_bus_start(bus));
    }
    const auto on_job_removed = [](sd_bus_message* signal, void* self, sd_bus_error*) {
        const char* job = nullptr;
        const char* result = nullptr;
        auto& jobs = static_cast<Systemd*>(self)->jobs_;
        if (sd_bus_message_read(signal, "uoss", nullptr, &job, nullptr, &result) > 0 &&
            jobs.contains(job)) {
            jobs[job] = result_named(result);
        }
        return 0;
    };
    check_bus(sd_bus_match_signal(bus, nullptr, nullptr, root_path, manager, "JobRemoved",
                                  on_job_removed, this));
    bus_ = opening.release();
    owner_ = getpid();
    jobs_.clear();
    last_jobs_.clear();
    send(request("Subscribe"));
}

Message Systemd::request(const char* method) {
    sd_bus_message* message = nullptr;
    check_bus(sd_bus_message_new_method_call(bus(), &message, service, root_path, manager, method));
    return Message(message);
}

Message Systemd::send(const Message& message) {
    sd_bus_error error{};
    sd_bus_message* reply = nullptr;
    const auto timeout = static_cast<std::uint64_t>(std::chrono::microseconds(patience).count());
    const int result = sd_bus_call(bus(), message.get(), timeout, &error, &reply);
    if (result < 0) {
        const std::string why = error.message == nullptr ? errno_text(-result) : error.message;
        sd_bus_error_free(&error);
        throw Error(
            fmt::format("systemd refused {}: {}", sd_bus_message_get_member(message.get()), why));
    }
    return Message(reply);
}

Message Systemd::property_request(const std::string& unit, const char* method) {
    sd_bus_message* message = nullptr;
    const std::string path = unit.empty() ? root_path : path_of(unit);
    check_bus(sd_bus_message_new_method_call(bus(), &message, service, path.c_str(),
                                             "org.freedesktop.DBus.Properties", method));
    return Message(message);
}

Strings Systemd::get(const std::string& unit, const std::string& interface,
                     const std::string& name) {
    return send(property_request(unit, "Get")
                    .add(fmt::format("{}.{}", service, interface))
                    .add(name))
        .read_values();
}

Systemd::Job Systemd::queue(const Message& message) {
    // Signals are dispatched only by result_of, so the job's end cannot be missed.
    Job job{send(message).read_text()};
    jobs_[job.path];
    return job;
}

Systemd::Job Systemd::start_transient(const std::string& unit,
                                      const std::vector<Property>& properties) {
    Message message = request("StartTransientUnit");
    message.add(unit).add("fail").add(properties);
    check_bus(sd_bus_message_append(message.get(), "a(sa(sv))", 0));
    return queue(message);
}

std::optional<JobResult> Systemd::result_of(const Job& job) {
    while (check_bus(sd_bus_process(bus(), nullptr)) > 0) {
    }
    return jobs_[job.path];
}

int Systemd::fd() {
    return sd_bus_get_fd(bus());
}

JobResult Systemd::run_job(const char* method, const std::string& unit, Milliseconds timeout) {
    const Job job = queue(request(method).add(unit).add("replace"));
    // systemd merges a job into one of the same kind, and then gives that one's path again.
    if (const Job last = std::exchange(last_jobs_[unit], job); last.path != job.path) {
        jobs_.erase(last.path);
    }
    return wait(unit, timeout);
}

JobResult Systemd::wait(const std::string& unit, Milliseconds timeout) {
    const Job& job = last_jobs_.at(unit);
    const Deadline deadline = after(timeout);
    while (!result_of(job) && wait_readable({fd()}, deadline)) {
    }
    JobResult result = jobs_[job.path].value_or(JobResult{JobResult::Kind::pending, "pending"});
    // The job of a simple service is done at the fork, while its process is still systemd's own
    // and carries none of the unit's settings.
    const auto has_begun = [&] {
        const auto main = main_process(unit);
        return !main || !has(Strings{"systemd", "systemd-executor"}, main->program().filename());
    };
    if (result.ok() && unit.ends_with(".service")) {
        wait_until(has_begun, after(Seconds{30}));
    }
    return result;
}

UnitDirectories Systemd::directories() const {
    const fs::path run = "/run/systemd";
    if (user_) {
        // Root writes nothing where the user could have put a link.
        const fs::path config = user_->home / ".config/systemd";
        const fs::path own = user_->runtime_directory() / "systemd";
        return {.runtime = run / "user",
                .overriding = run / "user",
                .above_etc = {config / "user.control", own / "user.control", own / "transient",
                              config / "user", "/etc/systemd/user", own / "user"}};
    }
    return {.runtime = runtime_units,
            .overriding = run / "system.control",
            .above_etc = {"/etc/systemd/system.control", run / "system.control", run / "transient",
                          run / "generator.early"}};
}

JobResult Systemd::restart(const std::string& unit, Milliseconds timeout) {
    // Quick restarts run into the start limit, and a service that hits it fails its socket too.
    reset_failed(unit);
    for (const std::string& trigger : related_units(unit, "TriggeredBy")) {
        reset_failed(trigger);
    }
    return run_job("RestartUnit", unit, timeout);
}

JobResult Systemd::stop(const std::string& unit, Milliseconds timeout) {
    return run_job("StopUnit", unit, timeout);
}

void Systemd::repeat_stop_signal(const std::string& unit) {
    if (const auto main = main_process(unit);
        main && property(unit, "Unit", "SubState") == "stop-sigterm" &&
        property(unit, "Service", "KillSignal") == std::to_string(SIGTERM)) {
        main->signal(SIGTERM);
    }
}

void Systemd::discard(const std::string& unit) {
    try {
        stop(unit, patience);
    } catch (const Error&) {
        if (!loaded_units(unit).empty()) {
            throw;
        }
    }
    reset_failed(unit);
}

void Systemd::reset_failed(const std::string& unit) {
    // It fails only for a unit that is not loaded, which has nothing to reset.
    sd_bus_call_method(bus(), service, root_path, manager, "ResetFailedUnit", nullptr, nullptr, "s",
                       unit.c_str());
}

void Systemd::reload() {
    send(request("Reload"));
}

int Systemd::version() {
    const Strings digits = split(property("", "Manager", "Version"), "v.-~ ^");
    return digits.empty() ? 0 : parse_number<int>(digits[0]).value_or(0);
}

Strings Systemd::loaded_units(const std::string& pattern) {
    const Message reply = send(request("ListUnitsByPatterns").add(Strings{}).add(Strings{pattern}));
    Strings units;
    check_bus(sd_bus_message_enter_container(reply.get(), 'a', "(ssssssouso)"));
    const char* name = nullptr;
    while (
        check_bus(sd_bus_message_read(reply.get(), "(ssssssouso)", &name, nullptr, nullptr, nullptr,
                                      nullptr, nullptr, nullptr, nullptr, nullptr, nullptr)) > 0) {
        units.emplace_back(name);
    }
    return units;
}

std::string Systemd::property(const std::string& unit, const std::string& interface,
                              const std::string& name) {
    return join(get(unit, interface, name), " ");
}

UnitProperties Systemd::properties(const std::string& unit) {
    // An empty name stands for all of the unit's interfaces.
    Message reply = send(property_request(unit, "GetAll").add(""));
    UnitProperties all;
    check_bus(sd_bus_message_enter_container(reply.get(), 'a', "{sv}"));
    while (check_bus(sd_bus_message_at_end(reply.get(), 0)) == 0) {
        const Strings entry = reply.read_values();
        all.values[entry.at(0)] = join(std::span(entry).subspan(1), " ");
    }
    return all;
}

UnitProperties UnitProperties::of(const std::string& unit) {
    return Systemd::connection().properties(unit);
}

std::string UnitProperties::operator[](const std::string& name) const {
    const auto found = values.find(name);
    return found == values.end() ? "" : found->second;
}

Strings Systemd::related_units(const std::string& unit, const std::string& name) {
    return get(unit, "Unit", name);
}

std::optional<Process> Systemd::main_process(const std::string& unit) {
    return Process::open(parse_number<pid_t>(property(unit, "Service", "MainPID")).value_or(0));
}

bool Systemd::is_stopping(const std::string& unit) {
    return unit.ends_with(".service") && property(unit, "Unit", "ActiveState") == "deactivating";
}

std::optional<Milliseconds> Systemd::stop_timeout(const std::string& unit) {
    // Infinity is the greatest unsigned number, and so does not parse.
    const auto time = unit.ends_with(".service")
                          ? parse_number<std::int64_t>(property(unit, "Service", "TimeoutStopUSec"))
                          : std::nullopt;
    return time ? std::optional(Milliseconds{*time / 1000}) : std::nullopt;
}

std::vector<Process> Systemd::processes(const std::string& unit) {
    const std::string cgroup = property(unit, "Service", "ControlGroup");
    if (cgroup.empty()) {
        return {};
    }
    return find_process_tree({.ids = {":" + cgroup + "\n", ":" + cgroup + "/"}});
}

std::optional<fs::path> Systemd::pids_max_file(const std::string& unit) {
    const auto& hierarchy = PidsHierarchy::of_host();
    const std::string cgroup = property(unit, "Service", "ControlGroup");
    if (!hierarchy || cgroup.empty()) {
        return std::nullopt;
    }
    // systemd gives a unit the same path in every hierarchy.
    const auto folder = hierarchy->folder_of(fmt::format("1:pids:{0}\n0::{0}\n", cgroup));
    return folder && is_present(*folder / "pids.max") ? std::optional(*folder / "pids.max")
                                                      : std::nullopt;
}

Strings Systemd::command_line(const std::string& unit) {
    const auto main = main_process(unit);
    return main ? main->arguments() : Strings{};
}

JobResult Systemd::last_run(const std::string& unit) {
    return result_named(property(unit, "Service", "Result"));
}

bool Systemd::is_loaded(const std::string& unit) {
    return property(unit, "Unit", "LoadState") == "loaded";
}

bool Systemd::is_active(const std::string& unit) {
    return has(Strings{"active", "reloading", "activating"}, property(unit, "Unit", "ActiveState"));
}

std::optional<Exit> Systemd::main_exit(const std::string& unit) {
    const auto number = [&](const char* name) {
        return parse_number<int>(property(unit, "Service", name)).value_or(0);
    };
    const int how = number("ExecMainCode");
    if (how == 0) {
        return std::nullopt;
    }
    const int status = number("ExecMainStatus");
    return how == CLD_EXITED ? Exit{.code = status} : Exit{.signal = status};
}

} // namespace stackrig
