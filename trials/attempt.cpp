#include "trials/attempt.hpp"

#include "layers/layer.hpp"

#include <algorithm>

namespace stackrig {

namespace {

ProcessRecord record_of(const ProcessPosture& posture) {
    constexpr std::size_t longest_command = 200;
    constexpr std::size_t most_names = 16;
    ProcessRecord process{.pid = posture.pid,
                          .command = printable(posture.command.substr(0, longest_command)),
                          .threads = {}};
    for (const Thread& thread : posture.threads) {
        const Posture& carried = thread;
        auto group = std::ranges::find(process.threads, carried, &ThreadGroup::carries);
        if (group == process.threads.end()) {
            group = process.threads.insert(
                group, {.count = 0, .names = {}, .posture = {}, .carries = carried});
            for (const LayerId id : all_layers) {
                if (thread.was_read(id)) {
                    group->posture[name_of(id)] = printable(posture_text(id, thread));
                }
            }
        }
        ++group->count;
        if (group->names.size() < most_names) {
            add_once(group->names, printable(thread.name));
        }
    }
    return process;
}

LaunchRecord transcript_of(const Attempt& attempt) {
    LaunchRecord launch{.purpose = {},
                        .relaunch = attempt.earlier != nullptr,
                        .runner = attempt.runner,
                        .commands = attempt.commands,
                        .passed = attempt.passed(),
                        .ending = attempt.passed() ? "passed" : attempt.detail,
                        .output = printable(attempt.output),
                        .errors = printable(attempt.errors),
                        .milliseconds = attempt.milliseconds,
                        .processes = {},
                        .helpers = {}};
    if (const std::vector<Reading>& readings = attempt.readings; !readings.empty()) {
        constexpr std::size_t most_listed = 12;
        std::ranges::transform(attempt.traced ? attempt.settled_processes()
                                              : readings.back().engine,
                               std::back_inserter(launch.processes), record_of);
        std::vector<ProcessPosture> others = readings.front().workload;
        append(others, readings.front().helpers);
        others.resize(std::min(others.size(), most_listed));
        std::ranges::transform(others, std::back_inserter(launch.helpers), record_of);
    }
    return launch;
}

} // namespace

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
    std::vector<const Attempt*> all;
    for (const Attempt* each = this; each != nullptr; each = each->earlier.get()) {
        all.insert(all.begin(), each);
    }
    for (const auto& each : beside) {
        all.insert(all.begin(), each.get());
    }
    return all;
}

bool Attempt::saw_engine() const {
    return !readings.empty() &&
           std::ranges::none_of(readings, [](const Reading& each) { return each.engine.empty(); });
}

Threads Attempt::settled_threads() const {
    return threads_of(settled_processes());
}

std::vector<ProcessPosture> Attempt::settled_processes() const {
    std::vector<ProcessPosture> processes;
    std::set<pid_t> seen;
    for (std::size_t left = readings.size(); left > 0; --left) {
        const Reading& reading = readings[left - 1];
        for (ProcessPosture process :
             reading.settled ? reading.engine : std::vector<ProcessPosture>{}) {
            std::erase_if(process.threads,
                          [&](const Thread& each) { return !seen.insert(each.id).second; });
            if (!process.threads.empty()) {
                processes.push_back(std::move(process));
            }
        }
    }
    return processes;
}

ThreadKinds Attempt::kinds() const {
    ThreadKinds all;
    for (const ProcessPosture& process : settled_processes()) {
        add_kinds(all, Role::engine, process);
    }
    if (!readings.empty()) {
        for (ThreadKind& kind : all) {
            kind.posture.has_guest = readings.back().in_guest;
            kind.posture.facts.insert(guest_facts.begin(), guest_facts.end());
        }
        for (const ProcessPosture& process : readings.back().workload) {
            add_kinds(all, Role::workload, process);
        }
        for (const ProcessPosture& process : readings.back().helpers) {
            add_kinds(all, Role::helper, process);
        }
    }
    return all;
}

Start Attempt::as_evidence() const {
    Start start{.event = event,
                .end = end,
                .said =
                    printable(passed() ? last_words(events.deaths.empty() ? "" : errors) : detail),
                .milliseconds = milliseconds,
                .reached_shell = !readings.empty(),
                .stopped = stopped,
                .left_state = left_state,
                .transcript = transcript_of(*this)};
    start.events = saw_every_event ? Seen<Events>(events) : Gap::no_process_events;
    start.snapshot = passed() ? snapshot() : start.snapshot;
    return start;
}

Seen<Snapshot> Attempt::snapshot() const {
    if (!saw_engine()) {
        return Gap::no_engine_process;
    }
    const Reading& last = readings.back();
    std::set<std::size_t> tables;
    for (const Threads& threads : {settled_threads(), threads_of(last.workload)}) {
        std::ranges::transform(threads, std::inserter(tables, tables.end()), &Thread::mount_table);
    }
    return Snapshot{.threads = kinds(),
                    .in_guest = last.in_guest,
                    .saw_workload = last.saw_workload,
                    .missed_processes = missed_descendants,
                    .processes = traced ? 0 : last.engine.size() + last.helpers.size(),
                    .mount_tables = tables,
                    .ended = ended,
                    .killed = killed};
}

Attempt as_later(Attempt later, Attempt earlier, LifeEvent event) {
    if (!later.passed()) {
        const std::string when =
            event == LifeEvent::relaunch ? "a relaunch over its old state" : phrase_for(event);
        later.detail = "on " + when + ": " + later.detail;
    }
    later.event = event;
    later.earlier = std::make_shared<const Attempt>(std::move(earlier));
    return later;
}

} // namespace stackrig
