#include "trials/launch_watch.hpp"

#include "layers/syscalls.hpp"

#include <csignal>
#include <cstring>
#include <fmt/format.h>
#include <linux/audit.h>
#include <linux/securebits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <utility>

namespace stackrig {
namespace {

using Life = ProcessEvents::Life;
using namespace std::string_view_literals;

std::string call_name(const WatcherEvent& event) {
    if (event.call == WATCHER_SYSCTL) {
        return "sysctl";
    }
    const Call* call = first_that(host_calls(), [&](const Call& each) {
        return std::cmp_equal(each.number, event.call) &&
               (event.is_32bit == 0 ? each.native : each.audit_arch == AUDIT_ARCH_I386);
    });
    return call == nullptr ? fmt::format("syscall-{}", event.call) : call->name;
}

/// Whether it is a fork of a program that traces, and never ends by itself. When such a tracer lets
/// go of a call that it has stopped, the call fails with ENOSYS, as if a filter had answered it.
bool is_a_tracers_stub(const Life& life) {
    const Life* program = &life;
    while (!program->execed && program->parent != nullptr) {
        program = program->parent;
    }
    return program != &life && program->execed && program->traces &&
           (!life.ended || life.exit.signal != 0);
}

/// libselinux, which most programs load, opens the mounts once if it finds no list of file systems.
bool looks_for_selinux(const ProcessEvents::Call& call, const Life& life) {
    return call.event.is_repeated == 0 && call.event.text == "/proc/mounts"sv &&
           &call != life.refusals.data() && (&call)[-1].event.text == "/proc/filesystems"sv;
}

/// Nothing if it was no refusal after all.
std::optional<Refusal> refusal_in(const ProcessEvents::Call& call, const Life& life,
                                  const RefusedFiles& files) {
    const WatcherEvent& event = call.event;
    Refusal refusal{.program = printable(call.program),
                    .call = call_name(event),
                    .error = std::max(-event.value, 0),
                    .path = printable(event.text),
                    .selector = event.selector,
                    .by_filter = event.by_filter != 0,
                    .file = files.kind_of(event),
                    .is_retry =
                        event.is_repeated != 0 && event.selector != 0 && event.text[0] == 0};
    // One target is tried with several flags.
    refusal.selector = refusal.call == "mount" ? 0 : refusal.selector;
    if (event.kind == WATCHER_REQUEST) {
        refusal.call = "netlink";
    } else if (event.kind == WATCHER_SETUID_IGNORED) {
        refusal.call = "execve";
        refusal.ignores_setuid = true;
    } else if (event.value > 0 || (event.value == 0 && event.call == 0)) {
        // A filter has raised SIGSYS. That is how some engines take their guests' calls.
        return life.exit.signal == SIGSYS ? std::optional(refusal) : std::nullopt;
    } else if ((event.value == -ENOENT && !refusal.by_filter && !files.is_hidden(event)) ||
               (refusal.call == "execve" && !refusal.by_filter && life.execed > call.time) ||
               (event.value == -ENOSYS && refusal.by_filter && is_a_tracers_stub(life)) ||
               (event.value == -ENODEV && refusal.file == Refusal::File::cgroup) ||
               looks_for_selinux(call, life)) {
        // Nothing was there, a search of the PATH has gone on to find the program, no filter
        // spoke, or the cgroup of an open file has been removed.
        return std::nullopt;
    }
    return refusal;
}

Death death_of(const Life& life, bool ran_program) {
    Death death{printable(life.program), life.exit.text(), Death::Kind::failed, ran_program};
    death.command = life.command;
    if (has(std::array{SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP},
            life.exit.signal)) {
        death.kind = Death::Kind::crashed;
    } else if (life.exit.signal == SIGKILL) {
        const bool went_with_parent = life.traits.parent_death_signal == SIGKILL &&
                                      life.parent != nullptr && life.parent->ended &&
                                      life.parent->ended <= life.ended;
        death.kind = went_with_parent ? Death::Kind::stopped : Death::Kind::killed;
    } else if (has(std::array{SIGTERM, SIGHUP, SIGINT, SIGPIPE}, life.exit.signal) ||
               // So ends one that has handled the signal.
               life.exit.code == 128 + SIGTERM) {
        death.kind = Death::Kind::stopped;
    }
    return death;
}

void note_securebits(unsigned bits, Posture& posture) {
    for (const auto& [bit, name] : {std::pair{SECBIT_NOROOT, "noroot"},
                                    {SECBIT_NOROOT_LOCKED, "noroot-locked"},
                                    {SECBIT_NO_SETUID_FIXUP_LOCKED, "no-setuid-fixup-locked"},
                                    {SECBIT_KEEP_CAPS_LOCKED, "keep-caps-locked"},
                                    {SECBIT_NO_CAP_AMBIENT_RAISE, "no-ambient-raise"}}) {
        posture.facts[std::string("securebit-") + name] = (bits & bit) != 0 ? "set" : "unset";
    }
}

/// What only its history shows of a process.
void note_history(const Life& life, Posture& posture) {
    posture.landlock_layers = life.landlock_layers();
    for (std::size_t at = 0; life.parent != nullptr && at < traceless_steps.size(); ++at) {
        posture.facts[traceless_steps.at(at).name] = life.steps[at] ? "set" : "unset";
    }
}

/// By their links in /proc/PID.
std::map<std::string, std::uint64_t> inodes_in(const WatcherTraits& traits) {
    std::map<std::string, std::uint64_t> inodes{{"root", traits.root_inode}};
    for (const __u32* inode = traits.namespaces;
         const std::string name : {"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"}) {
        inodes["ns/" + name] = *inode++;
    }
    return inodes;
}

/// Nothing if its memory has gone, which makes any environment look empty.
std::optional<bool> has_launchers_environment(const ProcessPosture& process) {
    // A leader may have ended before the thread that was read.
    const fs::path folder = task_directory(process.threads.at(0).id);
    const bool has_it = contains(read_or_empty(folder / "environ"), id_variable);
    return has_it || !read_or_empty(folder / "cmdline").empty() ? std::optional(has_it)
                                                                : std::nullopt;
}

} // namespace

Posture LaunchWatch::posture_at_exit(const Life& life) const {
    const WatcherTraits& had = life.traits;
    Posture posture;
    posture.unread = {LayerId::apparmor, LayerId::selinux, LayerId::pids_max};
    posture.seccomp.filters = static_cast<int>(had.filters);
    posture.user_ns.depth = static_cast<int>(had.user_depth);
    posture.capabilities = {had.inheritable, had.permitted, had.effective, had.bounding,
                            had.ambient};
    posture.no_new_privs = had.no_new_privs != 0;
    posture.ids.uids.assign(std::begin(had.uids), std::end(had.uids));
    posture.ids.gids.assign(std::begin(had.gids), std::end(had.gids));
    const Life* above = &life;
    const Life* job = nullptr;
    while (above != nullptr && !leaders_.contains(above)) {
        job = std::exchange(above, above->parent);
    }
    const Leader* leader = above == nullptr ? nullptr : &leaders_.at(above);
    Posture::Isolation& own = posture.own.emplace(Posture::Isolation{});
    for (const auto& [link, inode] : inodes_in(had)) {
        const auto is_it = [own_inode = inode](const auto& each) {
            return each && each->second == own_inode;
        };
        if (!launchers_inodes().contains(link) ||
            std::ranges::any_of(launchers_inodes().at(link), is_it)) {
            continue;
        }
        const std::string name = fs::path(link).filename();
        if (link == "root") {
            own.root_directory = true;
        } else {
            own.namespaces.push_back(name);
        }
        if (leader != nullptr && leader->inodes.contains(link) &&
            leader->inodes.at(link) != inode) {
            own.namespaces.push_back("inner " + name);
        }
    }
    if (leader != nullptr && leader->cgroups != 0) {
        // The leader may have moved since it started the job.
        const bool has_stayed = had.cgroups == leader->cgroups ||
                                (job != nullptr && had.cgroups == job->parents_cgroups);
        posture.facts["Cgroup"] = has_stayed ? "shared" : "own";
    }
    note_securebits(had.securebits, posture);
    note_history(life, posture);
    return posture;
}

void LaunchWatch::note_leader(pid_t pid) {
    const Life& life = events_.life_of(pid);
    if (leaders_.contains(&life)) {
        return;
    }
    Leader& leader = leaders_[&life] = {Clock::now(), {}, life.cgroups};
    for (const auto& [link, launchers] : launchers_inodes()) {
        // What a launcher has too can hold nothing that is "inner".
        if (struct stat info{}; stat((proc_path(pid) / link).c_str(), &info) == 0 &&
                                !has(launchers, Inode{info.st_dev, info.st_ino})) {
            leader.inodes[link] = info.st_ino;
        }
    }
}

void LaunchWatch::follow(pid_t pid) {
    drain();
    // What started it may have ended before it was found, and so may that one's other children.
    const Life* first = &events_.life_of(pid);
    while (first->parent != nullptr && first->parent->parent != nullptr) {
        first = first->parent;
    }
    roots_.insert(first);
}

const Life* LaunchWatch::follow_container(const std::string& id, pid_t first) {
    drain();
    is_of_container_ = true;
    const auto& hosts = launchers_inodes().at("ns/mnt");
    const auto is_init = [&](const Life& life) {
        const auto* exec = life.first_exec();
        return exec != nullptr &&
               (first == 0 ? contains(life.cgroup, id) : life.pid == first && !life.ended) &&
               std::ranges::none_of(hosts, [&](const auto& each) {
                   return each && each->second == exec->event.file_system;
               });
    };
    init_ = init_ == nullptr ? first_that(events_.lives(), is_init) : init_;
    return init_;
}

std::optional<Clock::time_point> LaunchWatch::entry_of(const Life& life) const {
    const auto* start = init_ == nullptr ? nullptr : init_->first_exec();
    std::optional<Clock::time_point> entry;
    // A namespace that has gone may have had the same number.
    for (const Life* each = &life; start != nullptr && each != nullptr; each = each->parent) {
        if (const auto* exec = each->first_exec(start->event.file_system);
            exec != nullptr && exec->time >= start->time &&
            (!init_->ended || exec->time <= init_->ended)) {
            entry = each == &life ? exec->time : life.began;
        }
    }
    return entry;
}

bool LaunchWatch::is_discounted(const Life& life) const {
    return !discounted_.empty() && !life.descends_from({init_}) &&
           std::ranges::any_of(discounted_, [&](const auto& span) {
               return life.began >= span.first && life.began <= span.second;
           });
}

std::size_t LaunchWatch::programs_run() {
    drain();
    const std::set<const Life*> first{init_};
    std::set<std::uint32_t> commands;
    for (const Life& life : events_.lives()) {
        for (const ProcessEvents::Call& each : life.effects) {
            if (each.event.kind == WATCHER_EXEC && life.descends_from(first)) {
                commands.insert(each.event.selector);
            }
        }
    }
    return commands.size();
}

void LaunchWatch::take(Reading& reading) {
    older_namespaces_.note_in(reading);
    for (auto* processes : {&reading.engine, &reading.workload, &reading.helpers}) {
        for (ProcessPosture& process : *processes) {
            follow(process.pid);
            const Life& life = events_.life_of(process.pid);
            read_.insert(&life);
            // Each process of a command is read as it ends.
            if (processes != &reading.helpers && (is_of_container_ || !all_is_work_)) {
                note_leader(process.pid);
            }
            const auto has_launchers = has_launchers_environment(process);
            for (Thread& thread : process.threads) {
                if (has_launchers) {
                    thread.facts["own-environment"] = *has_launchers ? "unset" : "set";
                }
                note_history(life, thread);
                if (life.securebits) {
                    note_securebits(*life.securebits, thread);
                }
                files_.note_mounts(thread);
            }
        }
    }
}

void LaunchWatch::begin_work() {
    work_began_ = Clock::now();
    EventLog::begin_round();
}

std::vector<const Life*> LaunchWatch::members() const {
    std::set<const Life*> found = roots_;
    std::vector<const Life*> all;
    // A parent comes before its children.
    for (const Life& life : events_.lives()) {
        if (is_of_container_
                ? entry_of(life).has_value()
                : found.contains(&life) || found.contains(life.parent) ||
                      (!life.cgroup.empty() && starts_with_any(life.cgroup, cgroups_))) {
            found.insert(all.emplace_back(&life));
        }
    }
    return all;
}

/// All of an engine's processes work for its guest. Elsewhere the work is that of the processes
/// that begin meanwhile.
bool LaunchWatch::is_work(const Life& life, Clock::time_point time, bool in_guest) const {
    if (is_of_container_) {
        return time >= entry_of(life);
    }
    const Clock::time_point when = in_guest ? time : life.began;
    return all_is_work_ ||
           (work_began_ && when >= *work_began_ && (!work_ended_ || when <= *work_ended_));
}

std::set<const Life*> LaunchWatch::shown_lives() const {
    std::set<const Life*> shown;
    for (const Life* life : read_) {
        for (; life != nullptr; life = life->parent) {
            shown.insert(life);
        }
    }
    return shown;
}

std::vector<Refusal> LaunchWatch::refusals_of(const std::vector<const Life*>& lives,
                                              bool in_guest) const {
    const std::set<const Life*> shown = shown_lives();
    std::map<const Life*, Clock::time_point> last_exec;
    for (const Life* life : lives) {
        for (const Life* above = life; above != nullptr; above = above->parent) {
            last_exec[above] = std::max(last_exec[above], life->execed.value_or(Deadline{}));
        }
    }
    std::set<Refusal> all;
    for (const Life* life : lives) {
        for (const ProcessEvents::Call& call : life->refusals) {
            if (auto refusal =
                    call.time < since_ ? std::nullopt : refusal_in(call, *life, files_)) {
                using enum Refusal::Met;
                refusal->met = is_work(*life, call.time, in_guest)       ? at_work
                               : work_ended_ && call.time > *work_ended_ ? after_work
                               : shown.contains(life)                    ? in_set_up
                               : last_exec[life] > call.time             ? before_unread_program
                                                                         : in_unread_process;
                // A runtime looks for each mount point within the mounts that it has just made.
                const bool is_mount_point = is_of_container_ && refusal->met == in_set_up &&
                                            refusal->error == ENOENT && !refusal->by_filter;
                if (!is_mount_point) {
                    all.insert(*refusal);
                }
            }
        }
    }
    return {all.begin(), all.end()};
}

std::vector<Effect> LaunchWatch::effects_of(const std::vector<const Life*>& lives) const {
    const std::set<const Life*> shown = shown_lives();
    std::set<Effect> all;
    for (const Life* life : lives) {
        // An engine has several ways to set itself up, but nothing else shows what its hooks did.
        const bool is_hook = life->execed && !shown.contains(life) && life->ended && work_began_ &&
                             life->ended < work_began_;
        for (const ProcessEvents::Call& call : life->effects) {
            if (call.time >= since_ && (is_hook || is_work(*life, call.time, false))) {
                all.insert({printable(call.program),
                            call.event.kind == WATCHER_EXEC ? "" : call_name(call.event)});
            }
        }
        // Such a program may hold the other to a time or a quota, which leaves no trace till then.
        if (const Life* above = life->parent; above != nullptr && shown.contains(life) &&
                                              above->execed && above->execed < life->began &&
                                              !above->paths.empty()) {
            all.insert({printable(fs::path(above->paths.back()).filename().native()),
                        Effect::supervision});
        }
        // A sandbox inside an application may end unread, and may bind what it used to make.
        for (int count = 0; const ProcessEvents::Call& call : life->new_file_systems) {
            if (is_of_container_ && is_work(*life, call.time, false)) {
                all.insert({printable(call.program), Effect::own_mount + std::to_string(++count)});
            }
        }
    }
    return {all.begin(), all.end()};
}

void LaunchWatch::write_into(Attempt& attempt) {
    written_until_ = Clock::now();
    drain();
    const bool in_guest = !attempt.readings.empty() && attempt.readings.back().in_guest;
    std::vector<const Life*> lives = members();
    attempt.events.refusals = refusals_of(lives, in_guest);
    std::erase_if(lives, [&](const Life* life) { return is_discounted(*life); });
    attempt.events.effects = effects_of(lives);
    // The results hold each of them, for every launch.
    constexpr std::size_t most_refusals = 10000;
    attempt.saw_every_event = events_.is_whole() && attempt.events.refusals.size() <= most_refusals;
    for (const Life* life : lives) {
        if (all_is_work_ || !work_began_ || life->began < *work_began_) {
            attempt.helpers.insert(life->paths.begin(), life->paths.end());
        }
        if (!life->ended || life->ended < since_ || life->is_launcher) {
            continue;
        }
        const bool at_work = is_work(*life, life->began, false);
        const Death death = death_of(*life, at_work || life->execed);
        // Once the workload has ended, a sandbox is taken down in any way that comes to hand.
        const bool is_taken_down = work_ended_ && life->ended > work_ended_;
        if (!life->exit.ok() && (!is_taken_down || death.kind == Death::Kind::crashed)) {
            attempt.events.deaths.push_back(death);
        }
        const bool is_unread = !read_.contains(life) || (life == init_ && leaders_.contains(life) &&
                                                         life->execed > leaders_.at(life).time);
        if (death.ran_program && !is_taken_down && is_unread) {
            add_once(life->exit.signal == 0 ? attempt.ended : attempt.killed,
                     {at_work ? Role::workload : Role::helper, death.program, death.program,
                      posture_at_exit(*life), !life->execed});
        }
    }
}

bool LaunchWatch::has_escaped(const Tracer& tracer) {
    drain();
    const std::set<const Life*> command{&events_.life_of(tracer.pid())};
    const bool has_own_tracer =
        !tracer.released().empty() && std::ranges::any_of(events_.lives(), [&](const Life& each) {
            return each.traces && each.descends_from(command);
        });
    return std::ranges::any_of(events_.lives(), [&](const Life& each) {
        return !tracer.followed().contains(each.pid) && each.descends_from(command) &&
               (each.execed || !has_own_tracer);
    });
}

std::optional<Exit> LaunchWatch::exit_of(pid_t pid) {
    drain();
    const Life& life = events_.life_of(pid);
    return life.ended ? std::optional(life.exit) : std::nullopt;
}

} // namespace stackrig
