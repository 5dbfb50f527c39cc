#include "judge/claims.hpp"
#include "judge/known_refusals.hpp"

#include <cerrno>

// What has stopped working under a stack, though the workload passed.
namespace stackrig {
namespace {

bool only_looks(const Refusal& refusal) {
    static const Strings looking = split(
        "access faccessat faccessat2 getxattr lgetxattr lstat newfstatat readlink readlinkat stat "
        "statfs statx");
    // O_WRONLY, O_RDWR, O_CREAT and O_TRUNC.
    constexpr unsigned flags_that_write = 01103;
    return has(looking, refusal.call) || ((refusal.call == "open" || refusal.call == "openat") &&
                                          (refusal.selector & flags_that_write) == 0);
}

/// Whether the call only asks for a feature that programs do without.
bool tests_a_feature(const Refusal& refusal) {
    static const Strings optional = split("cachestat fadvise64 get_mempolicy io_uring_setup "
                                          "map_shadow_stack membarrier pkey_alloc readahead rseq");
    // C libraries and runtimes turn to an older call on this errno alone.
    static const Strings newer =
        split("clone3 close_range copy_file_range epoll_pwait2 faccessat2 fchmodat2 futex_waitv "
              "openat2 pidfd_open preadv2 pwritev2 renameat2 statx");
    // Runtimes try pidfd_open on themselves. Of the memory policies, only MPOL_BIND and
    // MPOL_INTERLEAVE are more than a wish.
    const bool only_tries = (refusal.call == "pidfd_open" && refusal.selector == 0) ||
                            ((refusal.call == "mbind" || refusal.call == "set_mempolicy") &&
                             !has(std::array{2U, 3U}, refusal.selector & 0xffU));
    // PR_SET_NAME, PR_GET_NAME and PR_SET_VMA only name things.
    const bool names =
        refusal.call == "prctl" && has(std::array{15U, 16U, 0x53564d41U}, refusal.selector);
    // Libraries have a built-in answer for each of these.
    static const Strings limits =
        split("/proc/filesystems /proc/sys/kernel/cap_last_cap /proc/sys/kernel/ngroups_max "
              "/proc/sys/vm/overcommit_memory");
    // The kernel has no such option or no copy between those file systems, the host no such file,
    // or a clean-up no mount left to remove.
    const bool is_lacking =
        !refusal.by_filter && ((refusal.call == "prctl" && refusal.error == EINVAL) ||
                               (refusal.call == "copy_file_range" && refusal.error == EXDEV) ||
                               (refusal.file == Refusal::File::absent && only_looks(refusal)) ||
                               (refusal.call == "umount2" && refusal.error == EINVAL &&
                                refusal.met == Refusal::Met::after_work));
    // Of its flags, only RENAME_NOREPLACE can be made up for.
    const bool has_older =
        has(newer, refusal.call) && (refusal.call != "renameat2" || refusal.selector <= 1);
    return names || only_tries || is_lacking || has(limits, refusal.path) ||
           has(optional, refusal.call) || (refusal.error == ENOSYS && has_older);
}

/// Whether it opens for writing one of a process's settings in /proc that no snapshot holds.
bool sets_its_own_unseen(const Refusal& refusal) {
    static const Strings settings = split(
        "autogroup coredump_filter loginuid oom_adj oom_score_adj timens_offsets timerslack_ns");
    return refusal.file == Refusal::File::plumbing && refusal.call.starts_with("open") &&
           !only_looks(refusal) && has(settings, refusal.path.substr(refusal.path.rfind('/') + 1));
}

/// Whether something of the host's that each launch without the stack had mounted is gone. That is
/// no loss of protection, so no comparison of postures speaks of it.
bool lacks_a_mount(const Start& start, const Case& c) {
    const auto mounts_in = [](const Snapshot& snapshot) {
        std::set<std::string> points;
        for (const ThreadKind& thread : snapshot.threads) {
            for (const MountView& view :
                 thread.posture.around ? thread.posture.around->mounts : std::vector<MountView>{}) {
                if (!view.source.empty()) {
                    points.insert(view.point);
                }
            }
        }
        return points;
    };
    return start.snapshot && std::ranges::none_of(c.reference, [&](const Start* bare) {
               return std::ranges::includes(mounts_in(*start.snapshot), mounts_in(*bare->snapshot));
           });
}

/// What is known of the effect that a call of an engine's was to have.
enum class Step { only_asks, shown_by_snapshot, confines_unseen, unknown };

Step step_of(const Refusal& refusal) {
    static const Strings asking =
        split("capget epoll_ctl fstat fstatfs sched_getaffinity sysinfo uname");
    static const Strings shown =
        split("bpf capset chroot clone clone3 close_range fsconfig fsmount fsopen "
              "landlock_add_rule landlock_create_ruleset landlock_restrict_self mknod mknodat "
              "mount mount_setattr "
              "move_mount open_tree pivot_root prlimit64 seccomp setgid setgroups setns setregid "
              "setresgid setresuid setreuid setrlimit setsid setuid umask umount2 unshare");
    if (refusal.call == "prctl") {
        // As numbered in linux/prctl.h. The last are PR_SET_DUMPABLE and _SECUREBITS.
        const auto is = [&](std::initializer_list<unsigned> options) {
            return has(options, refusal.selector);
        };
        return is({2, 3, 7, 21, 23, 27, 37, 39, 52, 66}) ? Step::only_asks
               : is({1, 8, 22, 24, 38, 47, 53, 65})      ? Step::shown_by_snapshot
               : is({4, 28})                             ? Step::confines_unseen
                                                         : Step::unknown;
    }
    // That of keyctl is KEYCTL_JOIN_SESSION_KEYRING.
    if (has(shown, refusal.call) || (refusal.call == "keyctl" && refusal.selector == 1)) {
        return Step::shown_by_snapshot;
    }
    if (sets_its_own_unseen(refusal)) {
        return Step::unknown;
    }
    // What the kernel says of itself is no setting of the engine's, as any other file may be.
    if ((only_looks(refusal) && starts_with_any(refusal.path, {"/proc/", "/sys/"})) ||
        refusal.file == Refusal::File::plumbing ||
        (refusal.file == Refusal::File::cgroup && only_looks(refusal)) ||
        (refusal.call.starts_with("get") && refusal.path.empty()) || has(asking, refusal.call)) {
        return Step::only_asks;
    }
    return has(std::array{"keyctl", "mseal"}, refusal.call) ? Step::confines_unseen : Step::unknown;
}

/// Whether the step may have been meant for a moment only, so that no later snapshot shows it.
bool can_be_undone(const Refusal& refusal) {
    static const Strings calls = split("capset chroot setfsgid setfsuid setgid setgroups setns "
                                       "setregid setresgid setresuid setreuid setuid umask");
    return has(calls, refusal.call);
}

bool is_set_up(const Refusal& refusal) {
    return refusal.met <= Refusal::Met::before_unread_program;
}

/// Whether it is only the look for a file that the stack has taken away.
bool finds_it_taken(const Refusal& refusal, const std::string& taken) {
    return taken == "cgroups"
               ? refusal.file == Refusal::File::cgroup || refusal.path.starts_with("/sys/fs/cgroup")
               : !taken.empty() && ("/" + refusal.path).ends_with("/" + taken);
}

bool hits_task_limit(const Refusal& refusal) {
    return refusal.error == EAGAIN && !refusal.by_filter &&
           has(std::array{"clone", "clone3", "fork", "vfork"}, refusal.call);
}

Impairment impairment_by(const Refusal& refusal) {
    using Kind = Impairment::Kind;
    if (refusal.ignores_setuid) {
        return {Kind::setuid_ignored, refusal.program, refusal.program, 0, refusal.path};
    }
    if (hits_task_limit(refusal)) {
        return {Kind::task_limit, name_of(LayerId::pids_max), refusal.program};
    }
    return {refusal.by_filter ? Kind::filtered_call : Kind::refused_call, refusal.call,
            refusal.program, refusal.error, refusal.path};
}

/// How often it fails without the stack may be chance, as when a script polls, unless it is always
/// the same. Its arguments may hold a temporary name, unless they are always the same too.
bool is_new_failure(const Death& death, const Start& start,
                    const std::vector<const Events*>& bare) {
    const auto commands_in = [&](const Events& events) {
        std::multiset<std::uint32_t> commands;
        for (const Death& each : events.deaths) {
            if (each == death) {
                commands.insert(each.command);
            }
        }
        return commands;
    };
    const auto old = filtered(mapped(bare, [&](const Events* each) { return commands_in(*each); }),
                              [](const auto& commands) { return !commands.empty(); });
    if (old.empty()) {
        return true;
    }
    const auto now = commands_in(*start.events);
    const auto is_as_long = [&](const auto& commands) { return commands.size() == old[0].size(); };
    return old.size() > 1 && std::ranges::count(old, old[0]) == std::ssize(old)
               ? !std::ranges::includes(old[0], now)
               : std::ranges::all_of(old, is_as_long) && now.size() > old[0].size();
}

/// A script that polls sleeps or not by chance.
bool is_work_of(const Events& events, const Effect& effect) {
    // It may have fallen back from renameat2.
    const auto is_alike = [&](const Effect& each) {
        return each.program == effect.program && each.call.starts_with("rename");
    };
    return effect.program != "sleep" &&
           (has(events.effects, effect) ||
            (effect.call == "renameat2" && std::ranges::any_of(events.effects, is_alike)));
}

/// The events of the starts with no stack that follow this event.
std::vector<const Events*> bare_after(LifeEvent event, const Case& c) {
    std::vector<const Events*> all;
    for (const Launch* launch : c.bare) {
        for (const Start& start : launch->starts) {
            if (start.event == event && start.passed() && start.events) {
                all.push_back(&*start.events);
            }
        }
    }
    return all;
}

/// What every launch without the stack has done, and this start has not.
Impairments lost_effects(const Start& start, const Case& c) {
    // One restart does not show what every restart does, but the first starts can bear it out.
    std::vector<const Events*> bare = bare_after(start.event, c);
    if (bare.size() == 1) {
        append(bare, bare_after(LifeEvent::start, c));
    }
    Impairments lost;
    for (const Effect& each : bare.empty() ? std::vector<Effect>{} : bare[0]->effects) {
        const auto has_it = [&](const Events* events) { return is_work_of(*events, each); };
        const bool is_told = !lost.empty() &&
                             lost.back().kind == Impairment::Kind::program_not_run &&
                             lost.back().program == each.program;
        // What a host lacks must cost some work, and a log that is not written costs no protection.
        // A supervisor that is still there has started something else, which the snapshot shows.
        const bool is_expected =
            each.call == Effect::supervision
                ? each.program != c.standard.taken
                : c.takes_away() &&
                      has(Strings{"", "creat", "mkdir", "mkdirat", "open", "openat"}, each.call);
        if (!is_told && !is_expected && std::ranges::all_of(bare, has_it) &&
            !has_it(&*start.events)) {
            lost.push_back(
                each.call.empty()
                    ? Impairment{Impairment::Kind::program_not_run, each.program, each.program}
                    : Impairment{Impairment::Kind::call_not_made, each.call, each.program});
        }
    }
    return lost;
}

/// What this start has removed or signalled by a call that no launch without the stack made. A
/// service is restarted to get its stack, and so does more.
Impairments new_destruction(const Start& start, const Case& c) {
    static const Strings destroying =
        split("kill pidfd_send_signal rmdir truncate unlink unlinkat");
    const std::vector<const Events*> bare = c.bare_events();
    Impairments all;
    for (const Effect& each : start.events->effects) {
        if (!c.evidence.is_service && has(destroying, each.call) &&
            std::ranges::none_of(bare,
                                 [&](const Events* old) { return has(old->effects, each); })) {
            all.push_back({Impairment::Kind::call_newly_made, each.call, each.program});
        }
    }
    return all;
}

/// A Unix socket for a stream is of no use until it is bound or connected. So a program that has
/// never got that far has lost nothing, as when glibc looks for an nscd that does not run.
bool is_idle_socket(const Refusal& refusal, const Case& c) {
    // AF_UNIX, and with SOCK_STREAM in the second byte.
    constexpr unsigned local = 1;
    constexpr unsigned local_stream = 0x101;
    const bool is_of_unix =
        (refusal.call == "socket" && (refusal.selector & 0xfffU) == local_stream) ||
        (refusal.call == "connect" && refusal.selector >> 16U == local);
    return is_of_unix && std::ranges::all_of(c.bare_events(), [&](const Events* bare) {
               const auto did = [&](const char* call) {
                   return has(bare->effects, Effect{refusal.program, call});
               };
               return did("") && !did("bind") && !did("connect");
           });
}

bool is_denied_at_work(const Refusal& refusal) {
    return refusal.met == Refusal::Met::at_work && !refusal.by_filter &&
           has(std::array{EACCES, EAGAIN, EBADF, EFBIG, EMFILE, ENOENT, ENOMEM, ENOSPC, EPERM,
                          EROFS},
               refusal.error) &&
           !tests_a_feature(refusal);
}

/// The programs that were killed in every start with no stack, as by a limit on memory, and the
/// commands that failed in each.
std::vector<Death> always_lost(const Case& c) {
    const std::vector<const Events*> bare = c.bare_events();
    return filtered(bare.empty() ? std::vector<Death>{} : bare[0]->deaths, [&](const Death& death) {
        const bool is_killed = death.kind == Death::Kind::killed;
        const auto is_same = [&](const Death& each) {
            return each == death && (is_killed || each.command == death.command);
        };
        return (is_killed || (death.kind == Death::Kind::failed && death.ran_program)) &&
               std::ranges::all_of(bare, [&](const Events* each) {
                   return std::ranges::any_of(each->deaths, is_same);
               });
    });
}

std::set<std::uint32_t> users_in(const Start& start) {
    std::set<std::uint32_t> users;
    for (const ThreadKind& thread : start.snapshot ? start.snapshot->threads : ThreadKinds{}) {
        users.insert(thread.posture.ids.uids.begin(), thread.posture.ids.uids.end());
    }
    return users;
}

/// What the baseline suffers too, and the loosened application does not. Without the user, an
/// entrypoint takes other paths, and may become a user of its own. So a refusal is only excused by
/// one of the same call in the same directory.
Impairments harm_by_restrictions(const Start& start, const Case& c) {
    const Launches others = c.launches(Purpose::loosened, {});
    // Where it cannot run without them, nothing has worked that they could stop.
    const auto is_alike = [&](const Start& other) {
        return other.passed() &&
               (other.event == LifeEvent::start) == (start.event == LifeEvent::start);
    };
    if (others.empty() || std::ranges::none_of(c.placed, &Placed::restricts) ||
        std::ranges::none_of(others[0]->starts, is_alike)) {
        return {};
    }
    Events loosened;
    for (const Start& other : others[0]->starts) {
        append(loosened.refusals, other.events ? other.events->refusals : std::vector<Refusal>{});
        append(loosened.deaths, other.events ? other.events->deaths : std::vector<Death>{});
        append(loosened.effects, other.events ? other.events->effects : std::vector<Effect>{});
    }
    // A script also asks questions by looking for a file or by running a command, and another user
    // gets other answers.
    const auto is_comparable = [&](const std::string& program) {
        return has(loosened.effects, Effect{program, ""}) &&
               users_in(start) == users_in(others[0]->starts[0]);
    };
    const auto kind_of = [](const Refusal& each) {
        return std::tuple(each.program, each.call,
                          without_digits(each.path.substr(0, each.path.rfind('/') + 1)));
    };
    Impairments all;
    for (const Refusal& each : filtered(start.events->refusals, is_denied_at_work)) {
        if (std::ranges::count(loosened.refusals, kind_of(each), kind_of) == 0 &&
            (each.error != ENOENT || is_comparable(each.program))) {
            all.push_back(impairment_by(each));
        }
    }
    for (const Death& each : always_lost(c)) {
        if (!has(loosened.deaths, each) &&
            (each.kind == Death::Kind::killed || is_comparable(each.program))) {
            all.push_back(
                {Impairment::Kind::failed_process, each.program, each.program, 0, each.status});
        }
    }
    return all;
}

const Observations& functions_in(const ProbeRun& run, Side side) {
    static const Observations none;
    return run.sides.contains(side) ? run.sides.at(side) : none;
}

} // namespace

void add_impairment(Impairments& all, const Impairment& more) {
    if (std::ranges::none_of(all, [&](const Impairment& each) { return each.is_like(more); })) {
        all.push_back(more);
    }
}

SkippedSteps skipped_steps(const Start& start, const Case& c) {
    SkippedSteps steps;
    for (const Refusal& each : c.new_refusals(start)) {
        // A command sets its sandbox up as a part of its work.
        if (!is_set_up(each) && (!c.takes_away() || each.met == Refusal::Met::after_work)) {
            continue;
        }
        Step step = tests_a_feature(each) || finds_it_taken(each, c.standard.taken)
                        ? Step::only_asks
                        : step_of(each);
        if (step == Step::shown_by_snapshot &&
            has(std::array{"mount", "move_mount", "open_tree"}, each.call) &&
            lacks_a_mount(start, c)) {
            step = Step::unknown;
        }
        const bool is_unread = step == Step::shown_by_snapshot && is_set_up(each) &&
                               each.met != Refusal::Met::in_set_up;
        if (step == Step::confines_unseen ||
            (is_unread && each.met == Refusal::Met::before_unread_program)) {
            add_all(steps.lost, {{Difference::Aspect::steps,
                                  Difference::Direction::lost,
                                  {each.call},
                                  {each.program}}});
        } else if ((step == Step::unknown || is_unread ||
                    (can_be_undone(each) && is_set_up(each) && !c.standard.allow_weaker)) &&
                   !each.ignores_setuid && !c.accepts(impairment_by(each).name)) {
            add_impairment(steps.unaccounted, impairment_by(each));
        }
    }
    return steps;
}

Impairments suspects_in(const Start& start, const Case& c) {
    Impairments all;
    for (const Refusal& refusal : c.new_refusals(start)) {
        if (!tests_a_feature(refusal) || (refusal.by_filter && refusal.error == 0)) {
            add_impairment(all, impairment_by(refusal));
        }
    }
    return all;
}

Impairments impairments_in(const Start& start, const Case& c) {
    const auto is_accepted = [&](const Impairment& each) { return c.accepts(each.name); };
    if (c.takes_away()) {
        return filtered(lost_effects(start, c), std::not_fn(is_accepted));
    }
    const std::vector<Refusal>& refusals = c.new_refusals(start);
    const KnownRefusals set_up({filtered(refusals, is_set_up)});
    Impairments all;
    for (const Refusal& refusal : refusals) {
        // An engine sets itself up anew for each step, and for a workload that takes no input.
        const bool is_set_up_again =
            (refusal.met == Refusal::Met::after_work || !c.evidence.takes_input) &&
            set_up.have(refusal);
        const bool is_work =
            refusal.met == Refusal::Met::at_work ||
            (refusal.met == Refusal::Met::after_work && !refusal.is_of_the_kernels_files());
        if (hits_task_limit(refusal) || refusal.ignores_setuid ||
            (is_work && !is_set_up_again && !tests_a_feature(refusal) &&
             !is_idle_socket(refusal, c))) {
            add_impairment(all, impairment_by(refusal));
        }
    }
    const std::vector<const Events*> bare = c.bare_events();
    for (const Death& death : start.events->deaths) {
        if (death.kind == Death::Kind::failed && death.ran_program &&
            is_new_failure(death, start, bare)) {
            add_impairment(all, {Impairment::Kind::failed_process, death.program, death.program, 0,
                                 death.status});
        }
    }
    for (const std::string& line : start.events->guests_complaints) {
        if (std::ranges::none_of(bare, [&](const Events* events) {
                return std::ranges::count(events->guests_complaints, without_digits(line),
                                          without_digits) > 0;
            })) {
            add_impairment(all, {Impairment::Kind::guests_complaint, "guest", {}, 0, line});
        }
    }
    for (const Impairment& each : harm_by_restrictions(start, c)) {
        add_impairment(all, each);
    }
    std::erase_if(all, is_accepted);
    // A fault accounts for the work that follows from it, but a waiver covers only what it names.
    if (all.empty() && skipped_steps(start, c).unaccounted.empty()) {
        all = lost_effects(start, c);
        append(all, new_destruction(start, c));
        std::erase_if(all, is_accepted);
    }
    return all;
}

Status judge_restrictions(const Case& c) {
    const Launches made = c.launches(Purpose::loosened, {});
    if (!made.empty() && made[0]->starts.at(0).end == End::unprepared) {
        return Missing{{Why::cannot_try, {made[0]->starts[0].said}}};
    }
    const auto is_denied = [](const Events* events) {
        return std::ranges::any_of(events->refusals, is_denied_at_work);
    };
    if (made.empty() && std::ranges::any_of(c.placed, &Placed::restricts) &&
        (std::ranges::any_of(c.bare_events(), is_denied) || !always_lost(c).empty())) {
        return c.wants(Claim::no_refusals, Wanted::Stage::after_stack,
                       {.purpose = Purpose::loosened, .restarts = true});
    }
    return Proven{};
}

Strings programs_run_once(const Case& c) {
    // A service that runs already does its chores when they are due.
    const std::vector<const Events*> bare = bare_after(LifeEvent::start, c);
    if (c.evidence.is_service || bare.empty()) {
        return {};
    }
    // What an engine runs as it sets a sandbox up is outside a stack that is only for the sandbox.
    const Seen<Snapshot>& first = c.bare.front()->starts.front().snapshot;
    const auto is_outside_stack = [&](const std::string& program) {
        const ThreadKinds ended = filtered(first ? first->ended : ThreadKinds{},
                                           [&](const auto& it) { return it.program == program; });
        return distinct(ended, &ThreadKind::role) == std::vector{Role::helper} &&
               std::ranges::all_of(c.placed, &Placed::for_sandbox);
    };
    Strings programs;
    for (const Effect& each : bare[0]->effects) {
        const auto has_it = [&](const Events* events) { return is_work_of(*events, each); };
        const auto is_in = [&](const Launch* launch) {
            return std::ranges::any_of(launch->starts, [&](const Start& start) {
                return start.events && has_it(&*start.events);
            });
        };
        if (each.call.empty() && std::ranges::count_if(bare, has_it) == 1 &&
            std::ranges::none_of(c.stacked, is_in) && !is_outside_stack(each.program) &&
            !c.accepts(each.program)) {
            programs.push_back(each.program);
        }
    }
    return programs;
}

FunctionClaim judge_functions(const Case& c) {
    static const Strings basic = split("threads exec signals pipes files timers epoll");
    const bool asks_any = c.evidence.has_default_workload && !c.subject.stack.empty();
    if (const Status made = probes_made(c, Claim::functions);
        !is_proven(made) || c.subject.stack.empty()) {
        return {asks_any ? made : Proven{}};
    }
    const ProbeRuns runs = probe_runs(c);
    const ProbeRun* before = runs.before;
    const std::vector<const ProbeRun*>& afters = runs.stacked;
    // A stand-in speaks only where the probe has said why it did not get in.
    const Side side = functions_in(*before, Side::sandbox).empty() && !before->gaps.empty()
                          ? Side::engine
                          : Side::sandbox;
    FunctionClaim claim{Proven{}};
    Impairments lost;
    std::optional<Reason> doubt;
    for (const probe::Description& each : probe::catalog) {
        const std::string name = each.name;
        const auto count = [&](Answer answer) {
            return std::ranges::count(
                afters, answer, [&](const ProbeRun* run) { return run->of(side, name).answer; });
        };
        const auto is_cut = [&](const ProbeRun* run) {
            return run->gaps.empty() && !functions_in(*run, side).contains(name);
        };
        const Answer was = before->of(side, name).answer;
        const auto failures = count(Answer::closed) + count(Answer::absent);
        const bool is_lost = was == Answer::open && failures == std::ssize(afters);
        if (each.kind != ProbeKind::function || count(Answer::open) == std::ssize(afters) ||
            was == Answer::closed || was == Answer::absent) {
            continue;
        }
        if (!asks_any || !has(basic, name)) {
            append(claim.others, is_lost && !c.evidence.is_service ? Strings{name} : Strings{});
        } else if (c.accepts(name)) {
            continue;
        } else if (is_lost) {
            lost.push_back({Impairment::Kind::lost_function, name});
        } else if (is_cut(before) || std::ranges::any_of(afters, is_cut)) {
            return {not_collected(Claim::functions)};
        } else if (failures > 0 || (name != "exec" && count(Answer::unknown) > 0)) {
            // The default workload has itself run a program, which the probe cannot do everywhere.
            doubt = {failures > 0 && was == Answer::open ? Why::failed_now_and_then
                                                         : Why::functions_untested,
                     {name}};
        }
    }
    if (!lost.empty() && afters.size() < 2 && c.standard.confirm != Standard::Confirm::nothing) {
        claim.status = another_probe(c, Claim::functions);
    } else if (!lost.empty()) {
        claim.status = Refuted{Outcome::degrades, {Why::degraded, {}, {}, lost}};
    } else if (doubt) {
        claim.status = Missing{*doubt};
    }
    return claim;
}

} // namespace stackrig
