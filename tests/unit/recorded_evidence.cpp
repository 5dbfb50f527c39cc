// Properties of the judge, over evidence that the lab has recorded and evidence that is generated.
#include "host/gzip.hpp"
#include "results/grading.hpp"
#include "results/json.hpp"
#include "runners/placement.hpp"
#include "tests/support/scripted_target.hpp"
#include "tests/support/support.hpp"

#include <cerrno>
#include <nlohmann/json.hpp>
#include <random>

namespace stackrig::test {
namespace {

using Random = std::mt19937;

template <typename Value>
void edit_seen(Seen<Value>& seen, const std::function<void(Value&)>& edit) {
    if (seen) {
        Value copy = *seen;
        edit(copy);
        seen = copy;
    }
}

void erase_one(auto& items, Random& random) {
    if (!items.empty()) {
        items.erase(std::next(items.begin(), static_cast<std::ptrdiff_t>(random() % items.size())));
    }
}

void unread_something(Snapshot& snapshot, Random& random) {
    const auto part = random() % 11;
    for (ThreadKind& thread : snapshot.threads) {
        if (part < all_layers.size()) {
            thread.posture.unread.push_back(all_layers.at(part));
        } else if (part == 7 && thread.posture.seccomp.filters > 0) {
            thread.posture.seccomp.refused = {};
        } else if (part == 8) {
            thread.posture.own.reset();
        } else if (part == 9) {
            thread.posture.mounts.reset();
        } else if (part == 10) {
            thread.posture.around = {};
        }
    }
}

/// Takes one thing away: a launch, a start, an observation or a part of one. It prefers the
/// launches that bear on `subject`.
void take_something_away(Evidence& evidence, const Subject& subject, Random& random) {
    std::vector<Launch*> near;
    for (Launch& each : evidence.launches) {
        if (each.stack.empty() || has(subject.stack, each.stack.front())) {
            near.push_back(&each);
        }
    }
    if (near.empty()) {
        return;
    }
    Launch& launch = *near[random() % near.size()];
    Start none;
    Start& start = launch.starts.empty() ? none : launch.starts[random() % launch.starts.size()];
    const std::string& id = subject.stack[random() % subject.stack.size()];
    const std::vector<std::function<void()>> ways{
        [&] {
            evidence.launches.erase(evidence.launches.begin() +
                                    (&launch - evidence.launches.data()));
        },
        [&] { erase_one(launch.starts, random); },
        [&] { evidence.placed.erase(id); },
        [&] {
            if (evidence.placed.contains(id)) {
                evidence.placed[id].control.reset();
            }
        },
        [&] { start.snapshot = Gap::not_recorded; },
        [&] { start.events = Gap::no_process_events; },
        [&] { start.read_back = Gap::not_recorded; },
        [&] { launch.probe = Gap::not_recorded; },
        [&] { launch.probed_settings = Gap::not_recorded; },
        [&] { launch.reply = Gap::not_recorded; },
        [&] {
            edit_seen<Snapshot>(start.snapshot,
                                [&](Snapshot& seen) { unread_something(seen, random); });
        },
        [&] {
            edit_seen<ProbeRun>(launch.probe, [&](ProbeRun& run) { erase_one(run.sides, random); });
        },
        [&] {
            edit_seen<ProbeRun>(launch.probe, [&](ProbeRun& run) {
                for (auto& [side, answers] : run.sides) {
                    std::erase_if(answers,
                                  [&](const auto& /*answer*/) { return random() % 2 == 0; });
                }
            });
        }};
    ways[random() % ways.size()]();
}

/// Returns how many of the stack's verdicts were no pass to begin with.
int check_that_less_is_no_pass(const Evidence& evidence, const Subject& subject,
                               const Standard& standard, int rounds, Random& random) {
    const auto passes = [&](const Evidence& from) {
        std::vector<bool> each;
        for (const Verdict& verdict : judge(from, subject, standard).verdicts) {
            each.push_back(grade_of(verdict, false) == Grade::passed);
        }
        return each;
    };
    const std::vector<bool> whole = passes(evidence);
    const auto failing = static_cast<int>(std::ranges::count(whole, false));
    for (int round = 0; failing > 0 && round < rounds; ++round) {
        Evidence less = evidence;
        for (auto cuts = 1 + (random() % 3); cuts > 0; --cuts) {
            take_something_away(less, subject, random);
        }
        const std::vector<bool> now = passes(less);
        for (std::size_t place = 0; place < whole.size(); ++place) {
            REQUIRE_MESSAGE((whole[place] || !now[place]), "round ", round, ", policy ", place);
        }
    }
    return failing;
}

/// An engine with a few random faults, each under one layer, always or now and then.
class RandomEngine {
public:
    explicit RandomEngine(Random& random) : random_(random), keeps_state_(random() % 2 == 0) {
        for (auto count = random() % 3; count > 0; --count) {
            faults_.push_back({static_cast<Fault>(random() % 10),
                               layers.at(random() % layers.size()), random() % 4 == 0});
        }
    }

    static constexpr std::array layers{LayerId::cap_drop, LayerId::no_new_privs, LayerId::pids_max};

    Attempt launch(const LaunchRequest& request) {
        Attempt first = start(request.stack, false);
        return first.passed() && request.relaunch && keeps_state_
                   ? as_later(start(request.stack, true), first, LifeEvent::relaunch)
                   : first;
    }

    ProbeRun probe(const Stack& stack) {
        const Answer bpf = strikes(Fault::opens, stack) ? Answer::open : Answer::closed;
        const Answer threads = strikes(Fault::no_threads, stack) ? Answer::closed : Answer::open;
        return probe_run({{Side::sandbox, {{"threads", {{threads, probe::Cause::call}}}}},
                          {Side::engine, {{"bpf", {{bpf, probe::Cause::call}}}}}});
    }

private:
    enum class Fault {
        fails,
        fails_again,
        hangs,
        crashes,
        ignores,
        loses,
        unheard,
        opens,
        shrugs,
        no_threads
    };

    struct Flaw {
        Fault fault;
        LayerId under;
        bool now_and_then;
    };

    bool strikes(Fault fault, const Stack& stack) {
        return std::ranges::any_of(faults_, [&](const Flaw& each) {
            return each.fault == fault && has_layer(stack, each.under) &&
                   (!each.now_and_then || random_() % 2 == 0);
        });
    }

    Attempt start(const Stack& stack, bool over_old_state) {
        if (strikes(Fault::hangs, stack)) {
            return failing(End::timed_out);
        }
        if (strikes(Fault::fails, stack) ||
            (over_old_state && strikes(Fault::fails_again, stack))) {
            return failing();
        }
        Thread thread = bare_thread();
        thread.own->namespaces = strikes(Fault::loses, stack) ? Strings{} : Strings{"net"};
        if (!strikes(Fault::ignores, stack)) {
            thread.no_new_privs = has_layer(stack, LayerId::no_new_privs);
            thread.capabilities.bounding &= has_layer(stack, LayerId::cap_drop) ? ~1ULL : ~0ULL;
            thread.pids_max = has_layer(stack, LayerId::pids_max) ? 9 : 99;
        }
        Attempt attempt = passing(thread);
        attempt.left_state = keeps_state_;
        attempt.saw_every_event = !strikes(Fault::unheard, stack);
        if (strikes(Fault::crashes, stack)) {
            attempt.events.deaths = {{"helper", "killed by SIGSEGV"}};
        }
        if (strikes(Fault::shrugs, stack)) {
            attempt.events.refusals = {{"box", "fdatasync", EPERM}};
        }
        return attempt;
    }

    Random& random_;
    bool keeps_state_;
    std::vector<Flaw> faults_;
};

std::vector<fs::path> recorded_files() {
    const std::vector<fs::path> files = list_directory(SOURCE_FOLDER "/tests/data/evidence");
    REQUIRE_FALSE(files.empty());
    return files;
}

Strings outcomes_in(const Results& results) {
    Strings outcomes;
    for (const Cell& cell : results.cells) {
        for (const Trial& trial : cell.trials) {
            outcomes.push_back(fmt::format("{}: {} {} on {}: {}", cell.host, cell.engine,
                                           trial.policy, trial.route, word_for(trial.outcome)));
        }
    }
    return outcomes;
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("taking generated evidence away never turns a non-pass into a pass") {
        // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must be repeatable.
        Random random(24);
        std::set<Outcome> seen;
        for (int round = 0; round < 150; ++round) {
            INFO("engine ", round);
            RandomEngine engine(random);
            TrialOptions options;
            options.allow_weaker = random() % 4 == 0;
            ScriptedTarget target(options, {}, {});
            target.script = [&](const LaunchRequest& request) { return engine.launch(request); };
            target.probe_answers = [&](const Stack& stack) { return engine.probe(stack); };
            Stack stack{on_launch(CapDropRule{1}), on_launch(NoNewPrivsRule{}),
                        on_launch(PidsMaxRule{9})};
            for (auto fewer = random() % 3; fewer > 0; --fewer) {
                erase_one(stack, random);
            }
            const std::vector<Trial> trials = run_trials({{&target, stack}}).at(0);
            target.close();
            seen.insert(trials[0].outcome);
            check_that_less_is_no_pass(target.evidence(), trials[0].subject,
                                       {.allow_weaker = options.allow_weaker}, 40, random);
        }
        CHECK(seen.size() >= 7);
    }

    TEST_CASE("taking recorded evidence away never turns a non-pass into a pass") {
        // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must be repeatable.
        Random random(24);
        int failing = 0;
        for (const fs::path& file : recorded_files()) {
            const Results results = parse_results(read_unpacked(file), file);
            for (const Cell& cell : results.cells) {
                const HostRecord& host = *host_of(results, cell);
                for (const Trial& trial : cell.trials) {
                    INFO(cell.host, " ", cell.engine, " ", trial.policy);
                    if (!cell.at_rest && !trial.subject.obstacle && trial.place == 0) {
                        failing +=
                            check_that_less_is_no_pass(engine_of(results, cell)->evidence,
                                                       trial.subject, host.standard(), 10, random);
                    }
                }
            }
        }
        CHECK(failing > 20);
    }

    TEST_CASE("the lab's evidence earns the outcomes that its cases saw, under every command") {
        for (const fs::path& file : recorded_files()) {
            Strings stored;
            const nlohmann::json json = nlohmann::json::parse(read_unpacked(file));
            for (const nlohmann::json& cell : json["cells"]) {
                for (const nlohmann::json& trial : cell["trials"]) {
                    stored.push_back(trial["outcome"]);
                }
            }
            Results results = parse_results(read_unpacked(file), file);
            for (const Measurement command :
                 {Measurement::run, Measurement::probe, Measurement::check}) {
                for (HostRecord& host : results.hosts) {

                    host.command = command;
                }
                judge_again(results);
                const Strings judged = outcomes_in(results);
                for (std::size_t i = 0; i < stored.size(); ++i) {
                    CHECK_MESSAGE(judged.at(i).ends_with(": " + stored[i]), judged.at(i));
                }
            }
        }
    }
}

} // namespace stackrig::test
