// The rules of a trial and of its read-back, on scripted launches.
#include "layers/pairing.hpp"
#include "results/grading.hpp"
#include "runners/placement.hpp"
#include "tests/support/scripted_target.hpp"
#include "tests/support/support.hpp"

#include <cerrno>
#include <csignal>

namespace stackrig::test {
namespace {

using Edit = std::function<void(Thread&)>;

Thread edited(const Edit& edit, bool with_flag = false) {
    Thread thread = bare_thread();
    thread.no_new_privs = with_flag;
    edit(thread);
    return thread;
}

const Edit unchanged = [](Thread&) {};
const Placement flag_placement = on_launch(NoNewPrivsRule{});
const TrialOptions usual_options;

/// no_new_privs lands, and the engine goes from one posture to the other with it.
Trial trial_between(const Edit& before, const Edit& after,
                    const TrialOptions& options = usual_options) {
    return ScriptedTarget(options, passing(edited(before)),
                          [&](int) { return passing(edited(after, true)); })
        .trial_of(flag_placement);
}

std::string outcome_of(const std::vector<Attempt>& launches) {
    ScriptedTarget target(usual_options, passing(bare_thread()),
                          [&](int done) { return launches.at(done); });
    const std::string word = word_for(target.trial_of(flag_placement).outcome);
    return !target.baseline(Runner::direct).fault ? word : word + ", for all cells";
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a workload that leaves its guest weakens, and so does one worker of several") {
        Attempt in_guest = passing(bare_thread());
        in_guest.readings[0].in_guest = true;
        ScriptedTarget fallen_back(usual_options, in_guest,
                                   [](int) { return passing(edited(unchanged, true)); });
        CHECK(fallen_back.trial_of(flag_placement).losses.at(0).aspect ==
              Difference::Aspect::guest);

        const auto pool = [](std::uint32_t last_uid, bool with_flag) {
            Attempt attempt = passing(edited(unchanged, with_flag));
            for (const std::uint32_t uid : {9U, last_uid}) {
                auto& engine = attempt.readings[0].engine;
                engine.push_back(engine[0]);
                ProcessPosture& worker = engine.back();
                worker.worker = true;
                worker.threads[0].id = static_cast<pid_t>(engine.size());
                worker.threads[0].ids.uids = {uid};
            }
            return attempt;
        };
        ScriptedTarget workers(usual_options, pool(9, false), [&](int) { return pool(0, true); });
        CHECK(workers.trial_of(flag_placement).outcome == Outcome::weakens);
    }

    TEST_CASE("a failure is a break only if it repeats, and chance spoils only its own cell") {
        const Attempt flagged = passing(edited(unchanged, true));
        const Attempt hung = failing(End::timed_out);
        CHECK(outcome_of({flagged}) == "works");
        CHECK(outcome_of({passing(bare_thread())}) == "not-landed");
        CHECK(outcome_of({failing(), failing()}) == "breaks");
        CHECK(outcome_of({hung, hung}) == "hangs");
        CHECK(outcome_of({hung, failing()}) == "breaks");
        CHECK(outcome_of({failing(End::rejected)}) == "rejected");
        CHECK(outcome_of({failing(), flagged}) == "inconclusive");
        Attempt unseen = flagged;
        unseen.readings.clear();
        CHECK(outcome_of({unseen}) == "inconclusive");

        ScriptedTarget worn(usual_options, passing(bare_thread()), [](int) { return failing(); });
        worn.baseline(Runner::direct);
        worn.without_stack = failing();
        CHECK(worn.trial_of(flag_placement).outcome == Outcome::inconclusive);
        CHECK(worn.baseline(Runner::direct).fault->kind == Reason::Kind::baseline_flaky);
    }

    TEST_CASE(
        "each protection that an engine loses makes a trial weakens, and each gain does not") {
        using Mode = Posture::AppArmor::Mode;
        const auto isolated = [](const Strings& spaces, bool root) -> Edit {
            return [=](Thread& t) { t.own = Posture::Isolation{spaces, root}; };
        };
        const std::vector<std::tuple<Edit, Edit, std::string>> cases{
            {[](Thread& t) { t.capabilities.bounding &= ~1ULL; }, unchanged,
             "bounding set gains CAP_CHOWN"},
            {[](Thread& t) { t.ids.uids = {9}; },
             [](Thread& t) {
                 t.ids.uids = {500};
                 t.user_ns = {1, {{0, 500, 99}}, {}};
             },
             "from 9 to 500"},
            {[](Thread& t) {
                 t.ids.uids = {9};
                 t.user_ns = {1, {{0, 9, 1}}, {}};
             },
             [](Thread& t) { t.user_ns = {1, {{0, 0, 1}}, {}}; }, "holds host root"},
            {[](Thread& t) { t.ids.uids = {9, 9, 0, 9}; },
             [](Thread& t) { t.ids.uids = {0, 0, 0, 0}; }, "from 9/0 to 0"},
            {unchanged, [](Thread& t) { t.capabilities.ambient = 1; }, "now holds CAP_CHOWN"},
            {[](Thread& t) {
                 t.seccomp = {
                     2, 1, {std::make_shared<RefusedCalls>(RefusedCalls{{"bpf"}, {}, {}, {}})}};
             },
             unchanged, "filters now allow bpf"},
            {[](Thread& t) { t.apparmor = {{{"p"}, Mode::enforce}, "p (enforce)"}; },
             [](Thread& t) { t.apparmor = {{{"p"}, Mode::other}, "p (complain)"}; },
             "to p (complain)"},
            {[](Thread& t) { t.selinux = {"", "box_t", true}; },
             [](Thread& t) { t.selinux = {"", "spc_t", false}; }, "from box_t to spc_t"},
            {[](Thread& t) { t.pids_max = 64; }, [](Thread& t) { t.pids_max = 65; },
             "from 64 to 65"},
            {[](Thread& t) { t.pids_max = 64; }, unchanged, "from 64 to none"},
            {[](Thread& t) { t.ids.uids = {7, 7}; }, [](Thread& t) { t.ids.uids = {7, 0}; },
             "from 7 to 7/0, which is root"},
            {[](Thread& t) { t.ids.gids = {7}; }, [](Thread& t) { t.ids = {{0}, {7}, {0}}; },
             "with root's"},
            {isolated({"net", "pid"}, true), isolated({"pid"}, true), "launcher's net namespace"},
            {isolated({}, true), isolated({}, false), "launcher's root directory"}};
        for (const auto& [safer, weaker, words] : cases) {
            const Trial trial = trial_between(safer, weaker);
            CHECK_MESSAGE(trial.outcome == Outcome::weakens, words);
            CHECK_CONTAINS(trial.detail, words);
            CHECK_FALSE(holds(trial));
            CHECK(trial.launches.size() == 2);
            CHECK_MESSAGE(trial_between(weaker, safer).outcome == Outcome::works, words);
        }
    }

    TEST_CASE("a loss that is allowed passes, and one that comes now and then is inconclusive") {
        const Edit limited = [](Thread& t) { t.pids_max = 64; };
        TrialOptions lenient;
        lenient.allow_weaker = true;
        const Trial allowed = trial_between(limited, unchanged, lenient);
        CHECK(allowed.outcome == Outcome::weakens);
        CHECK(holds(allowed));

        ScriptedTarget target(usual_options, passing(edited(limited)), [&](int done) {
            return passing(edited(done == 0 ? unchanged : limited, true));
        });
        CHECK(target.trial_of(flag_placement).outcome == Outcome::inconclusive);
    }

    TEST_CASE("a new namespace is excused only the capabilities that its maker never had") {
        const auto outcome = [](CapabilitySet engine_lacks, int depth) {
            const Thread before =
                edited([&](Thread& t) { t.capabilities.bounding &= ~engine_lacks; });
            ScriptedTarget target(usual_options, passing(before), [&](int) {
                return passing(edited([&](Thread& t) { t.user_ns.depth = depth; }, true));
            });
            target.canary.capabilities.bounding &= ~1ULL;
            return target.trial_of(flag_placement).outcome;
        };
        CHECK(outcome(1, 1) == Outcome::works);
        CHECK(outcome(1, 0) == Outcome::weakens);
        CHECK(outcome(3, 1) == Outcome::weakens);
    }

    TEST_CASE("a thread is held against its namesakes, and a new name hides no loss") {
        const Thread worker = edited([](Thread& t) { t.ids.uids = {33}; });
        const auto kind = [](const char* name, const Posture& posture) {
            return ThreadKind{Role::engine, "server", name, posture};
        };
        const ThreadKinds server{kind("server", bare_thread()), kind("server", worker)};
        CHECK(compare_threads({server}, server).differences.empty());
        CHECK(losses_in(compare_threads({server}, {server[0]}).differences).size() == 1);
        CHECK(compare_threads({server, {server[0]}}, {server[0]}).differences.empty());
        CHECK(compare_threads({{kind("vcpu0", worker)}}, {kind("vcpu7", worker)}).unpaired.empty());
        const ThreadComparison renamed =
            compare_threads({{server[1]}}, {kind("fallback", bare_thread())});
        CHECK(losses_in(renamed.differences).size() == 1);
        const ThreadKinds workers{server[0], kind("worker-0", worker), kind("worker-1", worker)};
        CHECK(losses_in(compare_threads({workers},
                                        {server[0], kind("worker-0", bare_thread()), workers[2]})
                            .differences)
                  .size() == 1);
        CHECK(losses_in(compare_threads({{server[0], kind("jailed", worker)}},
                                        {server[0], kind("plain", bare_thread())})
                            .differences)
                  .size() == 1);
        CHECK(renamed.unpaired == Strings{"server/fallback", "server"});
    }

    TEST_CASE("a filter that was only counted, or a control that does not bite, is no pass") {
        const Thread counted = edited([](Thread& t) {
            t.seccomp = {2, 1, {}};
            t.filters.reset();
        });
        ScriptedTarget target(usual_options, passing(bare_thread()),
                              [&](int) { return passing(counted); });
        const Trial trial = target.trial_of(on_launch(SeccompRule{.calls = {"uname"}}));
        CHECK(trial.outcome == Outcome::inconclusive);
        CHECK(trial.proof == Proof::counted);

        ScriptedTarget toothless(usual_options, passing(bare_thread()),
                                 [](int) { return passing(edited(unchanged, true)); });
        toothless.canary_control.result = Control::Result::does_not_bite;
        CHECK(toothless.trial_of(flag_placement).outcome == Outcome::inconclusive);
    }

    TEST_CASE("a process that dies under the stack is a break, unless the baseline's does too") {
        const auto outcome = [](const Death& death, bool in_baseline) {
            Attempt bare = passing(bare_thread());
            Attempt stacked = passing(edited(unchanged, true));
            stacked.events.deaths = {death};
            bare.events = in_baseline ? stacked.events : bare.events;
            return ScriptedTarget(usual_options, bare, [&](int) { return stacked; })
                .trial_of(flag_placement)
                .outcome;
        };
        using enum Death::Kind;
        CHECK(outcome({"ip", "", crashed}, false) == Outcome::breaks);
        CHECK(outcome({"ip", "", crashed}, true) == Outcome::works);
        CHECK(outcome({"the server", "", failed, true, true}, false) == Outcome::breaks);
        CHECK(outcome({"grep", "", failed}, false) == Outcome::degrades);
        CHECK(outcome({"grep", "", failed}, true) == Outcome::works);
        CHECK(outcome({"engine", "", failed, false}, false) == Outcome::works);
        CHECK(outcome({"helper", "", stopped}, false) == Outcome::works);
    }

    TEST_CASE("what cannot be read of a thread, on either side, is no pass") {
        const std::vector<Edit> gaps{
            [](Thread& t) { t.seccomp = {2, 1, {}}; },
            [](Thread& t) { t.unread = {LayerId::cap_drop}; }, [](Thread& t) { t.own.reset(); },
            [](Thread& t) { t.around = {}; }, [](Thread& t) { t.own->namespaces = {"mnt"}; }};
        for (const Edit& gap : gaps) {
            CHECK(trial_between(gap, gap).why.kind == Reason::Kind::posture_unread);
            CHECK(trial_between(unchanged, gap).why.kind == Reason::Kind::posture_unread);
            CHECK_FALSE(holds(trial_between(gap, unchanged)));
        }
    }

    TEST_CASE("a waiver covers losses, and no other claim") {
        TrialOptions lenient;
        lenient.allow_weaker = true;
        Attempt unheard = passing(edited(unchanged, true));
        unheard.saw_every_event = false;
        ScriptedTarget target(lenient, passing(edited([](Thread& t) { t.pids_max = 64; })),
                              [&](int) { return unheard; });
        const Trial trial = target.trial_of(flag_placement);
        CHECK(trial.why.kind == Reason::Kind::no_process_events);
        CHECK(grade_of(trial, false) == Grade::incomplete);
    }

    TEST_CASE("a trial that has failed is not probed, and names the claims that it lacks") {
        ScriptedTarget target(usual_options, passing(bare_thread()),
                              [](int) { return passing(bare_thread()); });
        const Trial trial = target.trial_of(flag_placement);
        REQUIRE(trial.unproven.size() == 2);
        CHECK(trial.unproven[0].claim == Claim::exposure);
        CHECK(trial.unproven[1].claim == Claim::functions);
    }

    TEST_CASE("a launch is kept, and one with no stack confirms several breaks") {
        ScriptedTarget target(usual_options, passing(bare_thread()), [](int) { return failing(); });
        const std::vector<Experiment> three{{&target, {flag_placement}},
                                            {&target, {on_launch(PidsMaxRule{9})}},
                                            {&target, {on_launch(CapDropRule{1})}}};
        for (int round = 0; round < 2; ++round) {
            for (const std::vector<Trial>& trials : run_trials(three)) {
                CHECK(trials.at(0).outcome == Outcome::breaks);
            }
            CHECK(target.launches() == 3 + 3 + 1 + 3);
        }
    }

    TEST_CASE("a stack's failure is laid only on the layers that launches show to cause it") {
        ScriptedTarget target(usual_options, {}, {});
        target.script = [](const LaunchRequest& request) {
            const auto on = [&](LayerId id) { return has_layer(request.stack, id); };
            Thread thread = bare_thread();
            thread.no_new_privs = on(LayerId::no_new_privs);
            return on(LayerId::pids_max) && on(LayerId::cap_drop) ? failing() : passing(thread);
        };
        const std::vector<Trial> trials =
            run_trials(
                {{&target, {on_launch(CapDropRule{1}), flag_placement, on_launch(PidsMaxRule{9})}}})
                .at(0);
        CHECK(trials.at(0).blamed == std::vector{LayerId::cap_drop, LayerId::pids_max});
        CHECK(trials.at(1).outcome == Outcome::works);
        CHECK(trials.at(2).outcome == Outcome::breaks);

        Evidence whole_only;
        whole_only.placed = target.evidence().placed;
        for (const Launch& launch : target.evidence().launches) {
            if (launch.stack.empty() || launch.stack.size() == 3) {
                whole_only.add(launch);
            }
        }
        for (const Verdict& each :
             judge(whole_only, trials[0].subject, target.standard()).verdicts) {
            CHECK(each.why.kind == Reason::Kind::not_attributed);
        }
    }

    TEST_CASE("a refusal degrades if it is new, and was met at work") {
        const auto outcome = [](const Refusal& refusal) {
            Attempt bare = passing(bare_thread());
            bare.events.refusals = {
                {"db", "openat", EACCES, "/proc/7/stat", 0, false, Refusal::File::plumbing},
                {"db", "mkdir", EROFS, "/usr/tmp.aXc"},
                {"db", "epoll_ctl", EPERM}};
            Attempt stacked = passing(edited(unchanged, true));
            stacked.events.refusals = {refusal};
            return ScriptedTarget(usual_options, bare, [&](int) { return stacked; })
                .trial_of(flag_placement)
                .outcome;
        };
        CHECK(outcome({"db", "openat", EACCES, "/proc/912/stat"}) == Outcome::works);
        CHECK(outcome({"db", "mkdir", EPERM, "/usr/tmp.aXc"}) == Outcome::works);
        CHECK(outcome({"db", "mkdir", EROFS, "/usr/tmp.Qpo"}) == Outcome::degrades);
        CHECK(outcome({"db", "openat", EACCES, "/var/db"}) == Outcome::degrades);
        CHECK(outcome({"cron", "epoll_ctl", EPERM}) == Outcome::degrades);
        CHECK(outcome({.program = "db", .call = "epoll_ctl", .error = EPERM, .by_filter = true}) ==
              Outcome::degrades);
        CHECK(outcome({"db", "io_uring_setup", EPERM}) == Outcome::works);
        CHECK(outcome({.program = "db",
                       .call = "mount",
                       .error = EPERM,
                       .met = Refusal::Met::in_set_up}) == Outcome::works);
        CHECK(outcome({.program = "db",
                       .call = "mount",
                       .error = EPERM,
                       .met = Refusal::Met::before_unread_program}) == Outcome::weakens);
    }

    TEST_CASE("a refusal that comes and goes is no pass, and no failure") {
        ScriptedTarget target(usual_options, passing(bare_thread()), [](int earlier) {
            Attempt attempt = passing(edited(unchanged, true));
            attempt.events.refusals.assign(earlier == 0 ? 1 : 0, {"db", "fsync", EPERM});
            return attempt;
        });
        CHECK(target.trial_of(flag_placement).why.kind == Reason::Kind::degraded_now_and_then);
    }
}
} // namespace stackrig::test
