#include "trials/exposure/stand_in.hpp"

#include "engines/engine_commands.hpp"
#include "evidence/words.hpp"
#include "host/command.hpp"
#include "host/files.hpp"
#include "host/process.hpp"
#include "layers/comparison.hpp"
#include "probe/protocol.hpp"
#include "probe/stand_in_plan.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/seccomp.h>
#include <unistd.h>

namespace stackrig {
namespace {

Expected<> can_copy(const Thread& thread) {
    const probe::StandInPlan room;
    if (!thread.own || !thread.was_read(LayerId::cap_drop) || !thread.was_read(LayerId::seccomp) ||
        thread.ids.uids.size() != room.uids.size() || thread.ids.gids.size() != room.gids.size()) {
        return because("the thread could not be read");
    }
    if (thread.seccomp.mode == SECCOMP_MODE_STRICT ||
        (thread.filters ? std::ssize(*thread.filters) : 0) != thread.seccomp.filters) {
        return because("its filters could not be read");
    }
    return require(thread.ids.groups.size() <= room.groups.size() &&
                       thread.seccomp.filters <= std::ssize(room.filter_lengths),
                   "it has too many groups or filters");
}

/// A thread's privileges, held open for a stand-in to take.
class Privileges {
public:
    /// Throws Error if the thread has ended.
    explicit Privileges(const Thread& thread) : directory_(task_directory(thread.id)) {
        plan_.pid_namespace = foreign_namespace("pid");
        plan_.user_namespace = foreign_namespace("user");
        std::ranges::transform(std::array{"cgroup", "ipc", "uts", "net", "time", "mnt"},
                               plan_.other_namespaces.begin(),
                               [&](const char* name) { return foreign_namespace(name); });
        plan_.root = hold(open_or_throw(directory_ / "root", O_PATH | O_DIRECTORY));
        copy_credentials(thread);
        copy_label(thread);
        std::string instructions;
        for (const auto& filter : thread.filters.value_or(SeenFilters{})) {
            plan_.filter_lengths.at(plan_.filter_count++) =
                static_cast<std::uint16_t>(filter->program.size());
            instructions += bytes_of(filter->program);
        }
        hold(memory_file(std::string(reinterpret_cast<const char*>(&plan_), sizeof plan_) +
                         instructions));
    }

    [[nodiscard]] std::string argument() const {
        return fmt::format("--stand-in={}", held_.back().get());
    }

    /// In the child, just before its exec.
    void pass_on() const {
        for (const Fd& each : held_) {
            fcntl(each.get(), F_SETFD, 0);
        }
    }

private:
    int hold(Fd file) { return held_.emplace_back(std::move(file)).get(); }

    /// -1 if the rig is in it too, or the kernel has no such kind.
    int foreign_namespace(const std::string& name) {
        std::error_code no_such_kind;
        const fs::path own = fs::read_symlink("/proc/self/ns/" + name, no_such_kind);
        std::error_code ended;
        if (no_such_kind || fs::read_symlink(directory_ / "ns" / name, ended) == own) {
            return -1;
        }
        return hold(open_or_throw(directory_ / "ns" / name, O_RDONLY));
    }

    void copy_credentials(const Thread& thread) {
        std::ranges::copy(thread.ids.uids, plan_.uids.begin());
        std::ranges::copy(thread.ids.gids, plan_.gids.begin());
        std::ranges::copy(thread.ids.groups, plan_.groups.begin());
        plan_.group_count = static_cast<std::uint32_t>(thread.ids.groups.size());
        plan_.inheritable = thread.capabilities.inheritable;
        plan_.permitted = thread.capabilities.permitted;
        plan_.effective = thread.capabilities.effective;
        plan_.bounding = thread.capabilities.bounding;
        plan_.ambient = thread.capabilities.ambient;
        plan_.no_new_privs = thread.no_new_privs;
    }

    /// A label that confines nothing changes no answer, and one in complain mode would fill the
    /// log.
    void copy_label(const Thread& thread) {
        const auto ask = [&](const std::string& file, const std::string& request) {
            file.copy(plan_.label_file.data(), plan_.label_file.size() - 1);
            plan_.label_size = static_cast<std::uint32_t>(
                request.copy(plan_.label_request.data(), plan_.label_request.size()));
        };
        if (thread.apparmor.confines()) {
            ask("/proc/self/attr/apparmor/current",
                "changeprofile " + join(thread.apparmor.profiles, "//&"));
        } else if (thread.selinux.confines) {
            ask("/proc/self/attr/current", thread.selinux.context);
        }
    }

    fs::path directory_;
    probe::StandInPlan plan_;
    std::vector<Fd> held_;
};

/// Joining the thread's own cgroup would take from what the engine may use.
void copy_pids_limit(const Thread& thread, pid_t stand_in, const std::string& id) {
    const auto& hierarchy = PidsHierarchy::of_host();
    const auto own = read_thread(task_directory(stand_in));
    if (hierarchy && own && thread.pids_max && own->pids_max != thread.pids_max &&
        !write_setting(hierarchy->create(id + ".limit", *thread.pids_max) / "cgroup.procs",
                       std::to_string(stand_in))) {
        throw_errno("give it the pids limit");
    }
}

/// No stand-in copies these, so the probe speaks of none of them.
Posture privileges_of(Posture thread) {
    thread.around = {};
    thread.facts.clear();
    thread.landlock_layers.reset();
    return thread;
}

/// Those are counted over a thread's ancestors, and a stand-in has other ancestors.
void forget_inner_namespaces(Thread& thread) {
    if (thread.own) {
        std::erase_if(thread.own->namespaces,
                      [](const std::string& name) { return name.starts_with("inner "); });
    }
}

Expected<> check_likeness(Thread thread, pid_t stand_in) {
    auto copy = read_thread(task_directory(stand_in));
    if (!copy) {
        return because("it ended before it could be read");
    }
    forget_inner_namespaces(thread);
    forget_inner_namespaces(*copy);
    // Each probe loads the very programs that were read from the thread, or is unknown.
    copy->seccomp = thread.seccomp;
    // The host may limit the rig where it does not limit the engine.
    if (!thread.pids_max) {
        copy->pids_max.reset();
    }
    const Differences differences = compare(privileges_of(thread), *copy);
    if (!differences.empty()) {
        return because("it differs from the thread in " + word_for(differences.front().aspect));
    }
    return require(copy->capabilities == thread.capabilities && copy->own == thread.own,
                   "its capabilities or namespaces differ from the thread's");
}

class StandIn {
public:
    StandIn(const Privileges& privileges, const Command& command)
        : child_([&]() -> int {
              const Executable executable(command);
              setsid();
              executable.enter({input_.read.get(), output_.writer(), output_.writer()});
              privileges.pass_on();
              executable.exec();
              throw_errno("run the probe");
          }) {}

    /// Its PID, once it has the privileges.
    Expected<pid_t> await_ready() {
        follow([&] { return said("ready") && said("stand-in"); });
        if (const auto failure = said("failed")) {
            const auto blank = failure->find(' ');
            return because(
                fmt::format("it cannot{}: {}", failure->substr(std::min(blank, failure->size())),
                            errno_text(parse_number<int>(failure->substr(0, blank)).value_or(0))));
        }
        const auto pid = parse_number<pid_t>(said("stand-in").value_or("none"));
        if (!pid || !said("ready")) {
            return because("it did not start: " + last_words(output_.text()));
        }
        return *pid;
    }

    std::string run() {
        write_all(input_.write.get(), "!");
        follow([] { return false; });
        return output_.text();
    }

private:
    /// The rest of the line that starts with the word.
    [[nodiscard]] std::optional<std::string> said(const std::string& word) const {
        const std::string start = fmt::format("{} {}", probe::line_prefix, word);
        for (const std::string& line : split(output_.text(), "\n")) {
            if (line.starts_with(start)) {
                return trim(line.substr(start.size()));
            }
        }
        return std::nullopt;
    }

    void follow(const std::function<bool()>& enough) {
        const Deadline deadline = after(Seconds{120});
        for (bool ended = false; !ended && !enough();) {
            ended = !wait_readable({output_.reader(), child_.process().fd()}, deadline) ||
                    child_.wait(Clock::now());
            output_.drain();
        }
    }

    Pipe input_;
    Capture output_{probe_output_bytes};
    Child child_;
};

Expected<std::string> stand_in_for(const Thread& thread, Strings arguments, const std::string& id) {
    const Privileges privileges(thread);
    arguments.push_back(privileges.argument());
    Command command = probe_command(arguments);
    command.environment.push_back(std::string(id_variable) + id);
    StandIn stand_in(privileges, command);
    return stand_in.await_ready()
        .and_then([&](pid_t pid) {
            copy_pids_limit(thread, pid, id);
            return check_likeness(thread, pid);
        })
        .map([&] {
            // The process that runs the probes one by one is the rig's own, and takes nothing from
            // the limit.
            if (const auto& hierarchy = PidsHierarchy::of_host(); hierarchy && thread.pids_max) {
                std::ignore = hierarchy->create(id + ".limit", *thread.pids_max + 1);
            }
            return stand_in.run();
        });
}

} // namespace

Expected<std::string> run_stand_in(const Thread& thread, Strings arguments, const std::string& id) {
    Expected<std::string> output;
    try {
        output = can_copy(thread).and_then(
            [&] { return stand_in_for(thread, std::move(arguments), id); });
    } catch (const Error& error) {
        output = because(error.what());
    }
    sweep(id);
    return output;
}

bool stands_for(const Posture& wider, const Posture& narrower) {
    return std::ranges::all_of(compare(privileges_of(wider), narrower), [](const Difference& each) {
        return each.direction == Difference::Direction::gained &&
               has(std::array{LayerId::seccomp, LayerId::cap_drop, LayerId::no_new_privs},
                   each.layer());
    });
}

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
            return run_stand_in(thread, arguments_, new_id());
        });
    // A thread that has ended by now can reach nothing.
    if (!output && !read_thread(task_directory(thread.id))) {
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
    if (const auto output = run_stand_in(bare, arguments, new_id())) {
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
        const auto output = run_stand_in(bare, arguments, new_id());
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
