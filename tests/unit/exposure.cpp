// The rules that turn the probe's lines into answers, verdicts and changes.
#include "tests/support/exposure.hpp"

#include "results/changes.hpp"
#include "results/json.hpp"
#include "tests/support/scripted_target.hpp"
#include "trials/exposure/program.hpp"
#include "trials/exposure/setting_checks.hpp"

#include <sys/syscall.h>

namespace stackrig::test {
namespace {

Observation answered(Answer answer, std::optional<std::uint64_t> digest = {}) {
    return {{answer, probe::Cause::call, 0}, {}, digest};
}

/// What comes of a stack that lands, if a probe answers `before` without it, and `after` in turn
/// under it.
std::string trial_with_probe(const std::string& name, Answer before, std::vector<Answer> after) {
    const TrialOptions options;
    Thread flagged = bare_thread();
    flagged.no_new_privs = true;
    ScriptedTarget target(options, passing(bare_thread()), [&](int) { return passing(flagged); });
    std::size_t done = 0;
    target.probe_answers = [&](const Stack& stack) {
        const Answer answer = stack.empty() ? before : after.at(done++);
        return probe_run({{Side::sandbox, {{name, answered(answer)}}}, {Side::engine, {}}});
    };
    const Placement placement = on_launch(NoNewPrivsRule{});
    const Trial trial = target.trial_of(placement);
    const ProbePair pair = probed_answers(target.evidence(), trial.subject);
    return fmt::format("{}: {} -> {}", word_for(trial.outcome),
                       word_for(pair.before.of(Side::sandbox, name).answer),
                       word_for(pair.after.value().of(Side::sandbox, name).answer));
}

/// The outcome of a stack that lands on an engine with a guest, by what the probe answers.
std::string outcome_between(const ProbeRun& before, const ProbeRun& after,
                            bool allow_weaker = false) {
    TrialOptions options;
    options.allow_weaker = allow_weaker;
    const auto with_guest = [](bool no_new_privs) {
        Thread thread = bare_thread();
        thread.no_new_privs = no_new_privs;
        Attempt attempt = passing(thread);
        attempt.readings[0].in_guest = true;
        return attempt;
    };
    ScriptedTarget target(options, with_guest(false), [&](int) { return with_guest(true); });
    target.probe_answers = [&](const Stack& stack) { return stack.empty() ? before : after; };
    return word_for(target.trial_of(on_launch(NoNewPrivsRule{})).outcome);
}

Results results_with_answer(const std::string& name, Answer answer, Answer rest = Answer::open) {
    Results results;
    EngineRecord& engine = results.hosts.emplace_back().engines.emplace_back();
    engine.name = "box";
    engine.postures = passing(bare_thread()).kinds();
    engine.exposure = {{Side::engine, description_of(name)->kind, name, answered(answer), {}, {}},
                       {Side::engine, ProbeKind::primitive, "clone3", answered(rest), {}, {}}};
    return parse_results(to_json_text(results), "r.json");
}

std::string setting_state(const std::string& lines, const Observations& seen) {
    SettingsRule rule;
    for (const std::string& line : split(lines, "\n")) {
        OtherSetting& setting = rule.settings.emplace_back();
        setting.key = line.substr(0, line.find('='));
        setting.value = line.substr(line.find('=') + 1);
    }
    const auto state = state_of_setting(rule, rule.settings.at(0).key, seen, {});
    return state ? split("moot met unknown missed").at(static_cast<std::size_t>(state->kind))
                 : "no check";
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("the probe has the study's primitives, each with its reason, and its identifiers") {
        std::map<ProbeKind, int> counts;
        for (const probe::Description& each : probe::catalog) {
            ++counts[each.kind];
            CHECK(description_of(each.name) == &each);
            CHECK((each.kind != ProbeKind::primitive || *each.why != '\0'));
        }
        CHECK(counts[ProbeKind::primitive] == 14);
        CHECK(counts[ProbeKind::leak] == 28);
    }

    TEST_CASE("a line of the probe that is missing or mangled leaves its answer unknown") {
        const Observations seen =
            parse_observations("booting\r\nstackrig-probe primitive bpf closed 1 call 321 -\r\n"
                               "stackrig-probe primitive clone3 clo[ 1.2] kernel\nsed 1 call - -\n"
                               "stackrig-probe leak uptime open 0 call - 12\n"
                               "stackrig-probe host nonsense open 0 call - -\n"
                               "stackrig-probe path writable:0 open 0 call - -\n"
                               "stackrig-probe path writable:1 open 0 call - -\n",
                               {"/srv"});
        CHECK(seen.size() == 2);
        CHECK(observation_of(seen, "bpf").answer == Answer::closed);
        CHECK(observation_of(seen, "bpf").error == 1);
        CHECK(observation_of(seen, "writable:/srv").answer == Answer::open);
        CHECK(observation_of(seen, "clone3").answer == Answer::unknown);
    }

    TEST_CASE("an identifier leaks only if it is the host's, and its value is dropped") {
        const auto held = [](const std::string& name, const Observation& host, bool same_kernel) {
            Observations seen{{name, answered(Answer::open, 1)}};
            hold_against_host(seen, {{{name, host}}}, same_kernel);
            CHECK_FALSE(seen.at(name).digest);
            return word_for(seen.at(name).answer);
        };
        CHECK(held("machine-id", answered(Answer::open, 1), false) == "open");
        CHECK(held("machine-id", answered(Answer::open, 2), true) == "closed");
        CHECK(held("machine-id", answered(Answer::absent), true) == "absent");
        CHECK(held("machine-id", answered(Answer::unknown), true) == "unknown");
        CHECK(held("uptime", answered(Answer::open, 2), true) == "open");
        CHECK(held("uptime", answered(Answer::open, 2), false) == "closed");
        CHECK(held("self-mountinfo", answered(Answer::open, 2), true) == "closed");
        CHECK(held("self-status-caps", answered(Answer::open, 1), true) == "unknown");
    }

    TEST_CASE("a process is closed to a probe only if each of its threads is") {
        const Observations closed{{"bpf", answered(Answer::closed)}};
        CHECK(most_open({closed, closed}).at("bpf").answer == Answer::closed);
        CHECK(most_open({closed, {}}).at("bpf").answer == Answer::unknown);
        CHECK(most_open({closed, {{"bpf", answered(Answer::open)}}}).at("bpf").answer ==
              Answer::open);
    }

    TEST_CASE("a filter closes a file only if it leaves no call that opens one") {
        const auto behind = [](const std::string& name, Answer bare, const std::string& allowed) {
            RefusedCalls refused;
            for (const std::string& call :
                 split("open openat openat2 creat open_by_handle_at io_uring_setup")) {
                refused.always.insert({call, "32-bit:" + call});
            }
            refused.always.erase(allowed);
            Observations seen{{name, {{Answer::unknown, probe::Cause::killed, 0}, SYS_openat}}};
            complete_behind_filters(seen, {{name, answered(bare)}}, refused);
            return word_for(seen.at(name).answer);
        };
        CHECK(behind("password_hashes", Answer::open, "") == "closed");
        CHECK(behind("password_hashes", Answer::open, "open") == "open");
        CHECK(behind("password_hashes", Answer::closed, "open") == "closed");
        CHECK(behind("password_hashes", Answer::open, "io_uring_setup") == "unknown");
        CHECK(behind("password_hashes", Answer::open, "32-bit:open") == "unknown");
        CHECK(behind("write_usr", Answer::open, "") == "unknown");
    }

    TEST_CASE("a stack weakens if a protection opens twice, and is credited only with a refusal") {
        using enum probe::Answer;
        CHECK(trial_with_probe("bpf", closed, {open, open}) == "weakens: closed -> open");
        CHECK(trial_with_probe("machine-id", closed, {open, open}).starts_with("weakens"));
        CHECK(trial_with_probe("dev_fuse", absent, {open, open}).starts_with("weakens"));
        CHECK(trial_with_probe("bpf", closed, {open, closed}) == "inconclusive: closed -> unknown");
        CHECK(trial_with_probe("bpf", unknown, {open}) == "inconclusive: unknown -> open");
        CHECK(trial_with_probe("uptime", closed, {open}) == "works: closed -> open");
        CHECK(trial_with_probe("threads", closed, {open}) == "works: closed -> open");
        CHECK(trial_with_probe("bpf", open, {closed}) == "works: open -> closed");
        CHECK(trial_with_probe("bpf", open, {absent}) == "works: open -> absent");
        CHECK(trial_with_probe("bpf", open, {unknown}) == "works: open -> unknown");
    }

    TEST_CASE("a stack does not pass where the probe could not have shown a loss") {
        const Observations both{{"bpf", answered(Answer::closed)},
                                {"dev_kvm", answered(Answer::absent)}};
        const ProbeRun whole = probe_run({{Side::sandbox, both}, {Side::engine, both}});
        CHECK(outcome_between(whole, whole) == "works");
        const ProbeRun none{.sides = {}, .gaps = {"it cannot run here"}};
        CHECK(outcome_between(none, none) == "inconclusive");
        CHECK(outcome_between(none, none, true) == "works");
        for (const Side side : {Side::sandbox, Side::engine}) {
            ProbeRun silent = whole;
            silent.sides.erase(side);
            CHECK(outcome_between(whole, silent) == "inconclusive");
            CHECK(outcome_between(silent, silent) == "inconclusive");

            const auto with_unknown = [&](const Strings& names, probe::Cause cause, int error) {
                ProbeRun run = whole;
                for (const std::string& name : names) {
                    run.sides[side][name] = {{Answer::unknown, cause, error}, SYS_clone, {}};
                }
                return outcome_between(whole, run);
            };
            CHECK(with_unknown({"bpf"}, probe::Cause::timeout, 0) == "inconclusive");
            CHECK(with_unknown({"dev_kvm"}, probe::Cause::plumbing, EAGAIN) == "inconclusive");
            CHECK(with_unknown({"bpf"}, probe::Cause::plumbing, EPERM) == "works");
            Strings all;
            std::ranges::transform(probe::catalog, std::back_inserter(all),
                                   &probe::Description::name);
            CHECK(with_unknown(all, probe::Cause::plumbing, EPERM) == "inconclusive");
        }
    }

    TEST_CASE("exposure is worse if a protection opens or a function stops") {
        const auto change = [](const std::string& name, Answer before, Answer after) {
            const Results old = results_with_answer(name, before);
            const Results now = results_with_answer(name, after);
            const Changes all = changes_between(old, now);
            if (all.empty()) {
                return std::string("none");
            }
            return split("changed unknown worse").at(static_cast<std::size_t>(grade_of(all)));
        };
        CHECK(change("bpf", Answer::closed, Answer::open) == "worse");
        CHECK(change("bpf", Answer::open, Answer::closed) == "changed");
        CHECK(change("bpf", Answer::closed, Answer::unknown) == "unknown");
        CHECK(change("bpf", Answer::open, Answer::open) == "none");
        CHECK(change("threads", Answer::open, Answer::closed) == "worse");
        CHECK(change("threads", Answer::closed, Answer::open) == "changed");
        CHECK(change("uptime", Answer::closed, Answer::open) == "none");
        CHECK(change("dev_fuse", Answer::absent, Answer::open) == "worse");
        CHECK(change("machine-id", Answer::absent, Answer::open) == "worse");
        CHECK(change("socket_rds", Answer::absent, Answer::open) == "changed");
    }

    TEST_CASE("an answer that is lost is no pass, and reaching what may be the host's is worse") {
        const Results old = results_with_answer("write_etc", Answer::closed);
        const Results lost = results_with_answer("write_etc", Answer::unknown, Answer::unknown);
        CHECK(grade_of(changes_between(old, lost)) == Grade::incomplete);
        CHECK(grade_of(changes_between(lost, old)) == Grade::passed);
        Results now = results_with_answer("write_etc", Answer::unknown);
        CHECK(grade_of(changes_between(old, now)) == Grade::incomplete);
        now.hosts.at(0).engines.at(0).exposure.at(0).before.cause = probe::Cause::foreign;
        CHECK(grade_of(changes_between(old, now)) == Grade::failed);
    }

    TEST_CASE("a machine that is added is held to the exposure of the old ones") {
        const Results old = results_with_answer("bpf", Answer::closed);
        Results now = old;
        now.hosts.push_back(results_with_answer("bpf", Answer::open).hosts.at(0));
        now.hosts.back().name = "added";
        CHECK(grade_of(changes_between(old, now)) == Grade::failed);
        CHECK(changes_between(now, now).empty());
    }

    TEST_CASE("a setting is met only if the probe shows every part of it") {
        const Observations seen{{"usr_writable", answered(Answer::closed)},
                                {"boot_writable", answered(Answer::absent)},
                                {"etc_writable", answered(Answer::open)},
                                {"home_shared", answered(Answer::absent)},
                                {"writable:/a", answered(Answer::closed)},
                                {"filter_address_families", answered(Answer::closed, 1U << 2U)}};
        CHECK(setting_state("ProtectSystem=true", seen) == "met");
        CHECK(setting_state("ProtectSystem=full", seen) == "missed");
        CHECK(setting_state("ProtectSystem=full\nReadWritePaths=/etc", seen) == "met");
        CHECK(setting_state("ProtectSystem=yes", {}) == "unknown");
        CHECK(setting_state("ProtectHome=yes", seen) == "moot");
        CHECK(setting_state("ReadOnlyPaths=-/a/", seen) == "met");
        CHECK(setting_state("ReadOnlyPaths=/a %h", seen) == "unknown");
        CHECK(setting_state("ReadWritePaths=/a", seen) == "missed");
        CHECK(setting_state("RestrictAddressFamilies=~AF_INET", seen) == "met");
        CHECK(setting_state("RestrictAddressFamilies=AF_UNIX", seen) == "missed");
        CHECK(setting_state("UMask=0077", seen) == "no check");
    }
}
} // namespace stackrig::test
