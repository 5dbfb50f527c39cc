#include "trials/exposure/stand_ins.hpp"

#include "engines/engine_commands.hpp"
#include "host/files.hpp"
#include "trials/exposure/stand_in.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

void StandIns::take(const std::vector<ProcessPosture>& processes) {
    std::vector<std::pair<const Thread*, const ProcessPosture*>> threads;
    for (const ProcessPosture& process : processes) {
        for (const Thread& thread : process.threads) {
            threads.emplace_back(&thread, &process);
        }
    }
    std::ranges::stable_sort(threads, {},
                             [](const auto& each) { return each.first->seccomp.filters; });
    for (const auto& each : threads) {
        const Thread& thread = *each.first;
        const auto known = std::ranges::find_if(copied_, [&](const Thread& wider) {
            return wider.mount_view == thread.mount_view && stands_for(wider, thread);
        });
        const auto place = static_cast<std::size_t>(known - copied_.begin());
        if (known == copied_.end()) {
            copy(thread);
        }
        if (thread.mount_view && place < answers.size()) {
            programs_[each.second->program].insert(place);
        }
    }
}

void StandIns::hold_against(const std::vector<Observations>& hosts) {
    for (Observations& each : answers) {
        hold_against_host(each, hosts, true);
    }
}

void StandIns::add_programs(ProbeRun& run) const {
    for (const auto& [program, places] : programs_) {
        for (const std::size_t place : places) {
            run.programs[program].push_back(answers[place]);
        }
    }
}

void StandIns::copy(const Thread& thread) {
    constexpr std::size_t most = 24;
    const auto output =
        require(copied_.size() < most, "the engine has too many kinds of thread").and_then([&] {
            return run_stand_in(thread, arguments_, rig_.new_id());
        });
    // A thread that has ended by now can reach nothing.
    if (!output && !read_thread(proc_path(thread.id) / "task" / std::to_string(thread.id))) {
        return;
    }
    copied_.push_back(thread);
    answers.push_back(parse_observations(output.value_or(""), paths_));
    if (!output && gaps.empty()) {
        gaps.push_back(printable(
            fmt::format("no stand-in for the thread {}: {}", thread.name, output.error())));
    }
    if (thread.seccomp.filters > 0 && thread.seccomp.refused) {
        look_behind_filters(thread, answers.back());
    }
    if (output && (thread.apparmor.confines() || thread.selinux.confines)) {
        look_behind_label(thread, answers.back());
    }
}

/// A label may hide the files that show a setting, or refuse a call in the setting's place.
void StandIns::look_behind_label(Thread bare, Observations& seen) const {
    const Thread own = read_thread("/proc/thread-self").value_or(Thread{});
    bare.apparmor = own.apparmor;
    bare.selinux = own.selinux;
    Strings arguments = arguments_;
    append(arguments, {"setting", "path"});
    if (const auto output = run_stand_in(bare, arguments, rig_.new_id())) {
        for (const auto& [name, observation] : parse_observations(*output, paths_)) {
            seen[name] = observation;
        }
    }
}

void StandIns::look_behind_filters(const Thread& thread, Observations& seen) const {
    Strings arguments = arguments_;
    for (const probe::Description& each : probe::catalog) {
        if (each.kind < ProbeKind::function && observation_of(seen, each.name).was_cut_short()) {
            arguments.push_back(word_for(each.kind) + ":" + each.name);
        }
    }
    if (arguments.size() > arguments_.size()) {
        Thread bare = thread;
        bare.seccomp = {};
        bare.set_filters({});
        const auto output = run_stand_in(bare, arguments, rig_.new_id());
        complete_behind_filters(seen, parse_observations(output.value_or(""), {}),
                                *thread.seccomp.refused.value);
    }
}

std::vector<ProcessPosture> isolated_helpers(const Reading& reading, const ProbeRun* baseline) {
    std::set<std::optional<std::size_t>> shown{std::nullopt};
    for (const auto* processes : {&reading.engine, &reading.workload}) {
        for (const Thread& thread : threads_of(*processes)) {
            shown.insert(thread.mount_view);
        }
    }
    std::vector<ProcessPosture> helpers;
    for (const ProcessPosture& helper : reading.helpers) {
        const auto view = helper.threads.front().mount_view;
        if (baseline == nullptr ? !shown.contains(view)
                                : view && baseline->programs.contains(helper.program)) {
            helpers.push_back(helper);
            // Only its mounts are in question, and its filters may not have been read.
            helpers.back().threads.resize(1);
            helpers.back().threads[0].seccomp = {};
            helpers.back().threads[0].set_filters({});
        }
    }
    return helpers;
}

} // namespace stackrig
