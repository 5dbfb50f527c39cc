#include "trials/attempt.hpp"

#include "layers/layer.hpp"

#include <algorithm>

namespace stackrig {

void Attempt::fail(End how, const std::string& why) {
    if (passed()) {
        end = how;
        detail = why;
    }
}

void Attempt::fail(const ApplyFailure& failure) {
    if (failure.kind == ApplyFailure::Kind::rejected) {
        fail(End::rejected, failure.detail);
    } else {
        fail(failure.kind == ApplyFailure::Kind::failed ? End::failed : End::timed_out,
             failure.detail);
    }
}

std::vector<const Attempt*> Attempt::launches() const {
    return earlier ? std::vector{earlier.get(), this} : std::vector{this};
}

bool Attempt::saw_engine() const {
    return !readings.empty() &&
           std::ranges::none_of(readings, [](const Reading& each) { return each.engine.empty(); });
}

Threads Attempt::settled_threads() const {
    std::map<pid_t, Posture> last;
    for (const Reading& reading : readings) {
        for (Posture& thread : threads_of(reading.engine)) {
            last[thread.id] = std::move(thread);
        }
    }
    Threads threads;
    for (auto& [id, thread] : last) {
        threads.push_back(std::move(thread));
    }
    return threads;
}

LaunchRecord Attempt::record(const std::string& purpose) const {
    LaunchRecord launch{.purpose = purpose,
                        .relaunch = earlier != nullptr,
                        .runner = runner,
                        .commands = commands,
                        .passed = passed(),
                        .ending = passed() ? "passed" : detail,
                        .output = printable(output),
                        .errors = printable(errors),
                        .milliseconds = milliseconds,
                        .processes = {},
                        .helpers = {}};
    if (!readings.empty()) {
        std::ranges::transform(readings.back().engine, std::back_inserter(launch.processes),
                               record_of);
        std::ranges::transform(readings.front().helpers, std::back_inserter(launch.helpers),
                               record_of);
    }
    return launch;
}

Attempt as_relaunch(Attempt later, Attempt earlier) {
    if (!later.passed()) {
        later.detail = "on a relaunch over its old state: " + later.detail;
    }
    later.earlier = std::make_shared<const Attempt>(std::move(earlier));
    return later;
}

ProcessRecord record_of(const ProcessPosture& posture) {
    constexpr std::size_t longest_command = 200;
    constexpr std::size_t most_names = 16;
    ProcessRecord process{.pid = posture.pid,
                          .command = printable(posture.command.substr(0, longest_command)),
                          .threads = {}};
    for (const Posture& thread : posture.threads) {
        std::map<std::string, std::string> shown;
        for (const LayerId id : all_layers) {
            if (!thread.unread.contains(id)) {
                shown[name_of(id)] = printable(layer(id).show(thread));
            }
        }
        auto group = std::ranges::find(process.threads, shown, &ThreadGroup::posture);
        if (group == process.threads.end()) {
            group = process.threads.insert(group, {.count = 0, .names = {}, .posture = shown});
        }
        ++group->count;
        if (group->names.size() < most_names) {
            add_once(group->names, printable(thread.name));
        }
    }
    return process;
}

} // namespace stackrig
