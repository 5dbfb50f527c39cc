#pragma once

#include "host/files.hpp"
#include "host/service_manager.hpp"

#include <deque>
#include <map>
#include <set>
#include <utility>

namespace stackrig::test {

/// A service manager that runs nothing. It notes what it is told to do, with what a watched file
/// held at that moment, and answers from a script.
class FakeServices final : public ServiceManager {
public:
    explicit FakeServices(fs::path runtime) : runtime_(std::move(runtime)) {}

    std::set<std::string> active;
    std::set<std::string> stopping;
    /// How a unit's next restarts end. After these, they succeed.
    std::map<std::string, std::deque<JobResult>> restarts;
    /// By "UNIT PROPERTY".
    std::map<std::string, Strings> relations;
    Strings command;
    JobResult run_result;
    Expected<> set_up;
    Expected<> executed;
    /// While this says no, a stop does not end. It is asked at each stop signal.
    std::function<bool()> can_stop = [] { return true; };
    std::optional<Milliseconds> kills_after;
    std::optional<fs::path> pids_max;
    /// Called at each wait for a job that has not ended.
    std::function<void()> meanwhile = [] {};
    Milliseconds waited{};
    fs::path watched;

    /// What it was told since the last time that this was asked.
    std::string told() { return join(std::exchange(calls_, {}), "; "); }

    [[nodiscard]] bool is_available() const override { return true; }
    [[nodiscard]] UnitDirectories directories() const override {
        return {runtime_, runtime_ / "control", {runtime_ / "control"}};
    }

    JobResult restart(const std::string& unit, Milliseconds /*timeout*/) override {
        note_reading("restart " + unit);
        if (sticks(unit)) {
            return unfinished_;
        }
        JobResult result;
        if (auto& script = restarts[unit]; !script.empty()) {
            result = script.front();
            script.pop_front();
        }
        active.erase(unit);
        if (result.ok()) {
            active.insert(unit);
        }
        return result;
    }
    JobResult stop(const std::string& unit, Milliseconds /*timeout*/) override {
        calls_.push_back("stop " + unit);
        if (sticks(unit)) {
            return unfinished_;
        }
        active.erase(unit);
        return {};
    }
    JobResult wait(const std::string& unit, Milliseconds timeout) override {
        if (!is_stopping(unit)) {
            return {};
        }
        waited += timeout;
        meanwhile();
        return unfinished_;
    }
    void repeat_stop_signal(const std::string& unit) override {
        calls_.push_back("signal " + unit);
        if (can_stop()) {
            stopping.erase(unit);
        }
    }
    void discard(const std::string& unit) override { calls_.push_back("discard " + unit); }
    void reset_failed(const std::string& /*unit*/) override {}
    void reload() override { note_reading("reload"); }

    Strings loaded_units(const std::string& /*pattern*/) override { return {}; }
    Strings related_units(const std::string& unit, const std::string& name) override {
        return relations[unit + " " + name];
    }
    bool is_loaded(const std::string& /*unit*/) override { return true; }
    bool is_active(const std::string& unit) override { return active.contains(unit); }
    bool is_stopping(const std::string& unit) override { return stopping.contains(unit); }
    std::optional<Milliseconds> stop_timeout(const std::string& /*unit*/) override {
        return kills_after;
    }
    std::vector<Process> processes(const std::string& /*unit*/) override { return {}; }
    std::optional<fs::path> pids_max_file(const std::string& /*unit*/) override { return pids_max; }
    Expected<> check_exec(const std::string& /*unit*/) override { return executed; }
    Strings command_line(const std::string& unit) override {
        return is_active(unit) ? command : Strings{};
    }
    JobResult last_run(const std::string& /*unit*/) override { return run_result; }
    Expected<> check_set_up(const std::string& /*unit*/) override { return set_up; }
    std::string last_log_lines(const std::string& unit) override { return "the log of " + unit; }

private:
    bool sticks(const std::string& unit) {
        if (is_active(unit) && !can_stop()) {
            active.erase(unit);
            stopping.insert(unit);
        }
        return is_stopping(unit);
    }

    void note_reading(const std::string& call) {
        const std::string seen = join(split(read_or_empty(watched)), "");
        calls_.push_back(seen.empty() ? call : call + " under " + seen);
    }

    fs::path runtime_;
    Strings calls_;
    JobResult unfinished_{JobResult::Kind::pending, "pending"};
};

} // namespace stackrig::test
