#include "matrices/tighten.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/progress.hpp"
#include "layers/layer.hpp"
#include "matrices/check.hpp"
#include "matrices/host_record.hpp"
#include "results/reports/listing.hpp"
#include "results/verdict.hpp"
#include "runners/deployment.hpp"
#include "runners/unit_settings.hpp"
#include "trials/search/learned_profile.hpp"
#include "trials/search/overhead.hpp"
#include "trials/search/tightest.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Each layer is searched for with those before it in force. The learned ones come last, since
/// the others change what the engine calls and needs.
constexpr std::array search_order{LayerId::user_ns,  LayerId::selinux,  LayerId::no_new_privs,
                                  LayerId::pids_max, LayerId::cap_drop, LayerId::apparmor,
                                  LayerId::seccomp};

class Search {
public:
    Search(EngineUnderTest& target, int sandboxes) : target_(target), sandboxes_(sandboxes) {}

    [[nodiscard]] const Stack& stack() const { return stack_; }

    /// Adds the layer on the first route that holds it, and says what came of it.
    std::vector<Row> add(const CellPlan& cell) {
        // A route around the whole engine confines its launcher and its helpers too.
        std::vector<Candidates> routes = cell.routes;
        std::ranges::stable_partition(routes, [](const Candidates& candidates) {
            return candidates[0].runner != Runner::option;
        });
        Strings reasons;
        std::optional<Row> kept;
        for (auto candidates = routes.begin(); !kept && candidates != routes.end(); ++candidates) {
            kept = try_route(*candidates, reasons);
        }
        std::vector<Row> rows{kept.value_or(Row{
            name_of(cell.layer), "left out", reasons.empty() ? "no route takes it" : reasons[0]})};
        for (std::size_t i = kept ? 0 : 1; i < reasons.size(); ++i) {
            rows.push_back({"", "", reasons[i]});
        }
        return rows;
    }

private:
    using Placements = std::vector<std::pair<Placement, std::string>>;

    /// Keeps the route's first candidate that holds, and adds to `reasons` why others did not.
    std::optional<Row> try_route(const Candidates& candidates, Strings& reasons) {
        const LayerId id = candidates[0].policy.layer();
        const std::string& route = candidates[0].route.name;
        progress(fmt::format("tightening {} on {}", name_of(id), route));
        for (const auto& [placement, account] : to_try(candidates, reasons)) {
            const auto failure = push(placement);
            if (!failure) {
                return Row{name_of(id), route, layer(id).describe(placement.policy.rule) + account};
            }
            constexpr std::size_t longest = 160;
            const bool own = failure->layer == id;
            const Trial& trial = failure->trial;
            reasons.push_back(fmt::format("'{}' on {}: {}{} ({})", placement.policy.name, route,
                                          own ? "" : name_of(failure->layer) + " is then ",
                                          word_for(trial.outcome),
                                          last_words(trial.detail, longest)));
            if (own && trial.outcome == Outcome::not_landed && !another_may_land(id)) {
                break;
            }
        }
        return std::nullopt;
    }

    std::optional<Learned> learn(const Placement& placement) {
        Stack stack = stack_;
        stack.push_back(placement);
        switch (placement.policy.layer()) {
        case LayerId::seccomp:
            return learn_syscalls(target_, stack);
        case LayerId::apparmor:
            return learn_profile(target_, stack);
        case LayerId::cap_drop:
            return learn_capabilities(target_, stack);
        case LayerId::pids_max:
            return learn_task_limit(target_, stack, sandboxes_);
        default:
            return std::nullopt;
        }
    }

    Placements to_try(const Candidates& candidates, Strings& reasons) {
        if (const auto possible = target_.can_try(candidates.back()); !possible) {
            add_once(reasons, possible.error());
            return {};
        }
        Placements found;
        if (const auto learned = learn(candidates[0]); learned && learned->rule) {
            found.push_back(
                {{{"learned", *learned->rule}, candidates[0].route, candidates[0].runner},
                 ": " + learned->account});
        } else if (learned) {
            reasons.push_back("nothing learned on " + candidates[0].route.name + ": " +
                              learned->account);
        }
        if (sandboxes_ > 1 && candidates[0].policy.layer() == LayerId::pids_max &&
            candidates[0].route.kind->shares_limits()) {
            // The policies' own limits are not sized for that many.
            return found;
        }
        for (const Placement& placement : candidates) {
            // What wraps the launch is deployed as a drop-in, so it must be one that systemd has.
            if (placement.runner != Runner::direct || unit_can_express(placement.policy.rule)) {
                found.emplace_back(placement, "");
            }
        }
        return found;
    }

    struct Failure {
        /// It may be an earlier one of the stack, which the new one has undone.
        LayerId layer;
        Trial trial;
    };

    /// Keeps the placement if every layer still holds with it.
    std::optional<Failure> push(const Placement& placement) {
        Stack stack = stack_;
        stack.push_back(placement);
        const std::vector<Trial> trials = run_trials({{&target_, stack}}).front();
        for (std::size_t place = stack.size(); place-- > 0;) {
            if (!holds(trials[place])) {
                return Failure{stack[place].policy.layer(), trials[place]};
            }
        }
        stack_ = stack;
        return std::nullopt;
    }

    EngineUnderTest& target_;
    int sandboxes_;
    Stack stack_;
};

Section find_stack(Search& search, const EnginePlan& engine) {
    Section found{"The tightest stack that works on " + engine.engine.name, {}};
    for (const LayerId id : search_order) {
        if (const auto cell = std::ranges::find(engine.cells, id, &CellPlan::layer);
            cell != engine.cells.end()) {
            append(found.rows, search.add(*cell));
        }
    }
    if (search.stack().empty()) {
        throw Error("no layer could be added, so nothing was written.\n" + listing({found}));
    }
    return found;
}

} // namespace

MeasureResult tighten(Plan plan, const fs::path& folder, int sandboxes) {
    plan.options.relaunch = true;
    plan.options.probes = true;
    const EnginePlan& engine = plan.engines.front();
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, Measurement::tighten)}, .cells = {}};
    const Failures failures = with_plan(plan, results, [&](Rig& rig) {
        EngineUnderTest target(rig, engine.engine, engine.launcher);
        if (const auto& ready =
                target.available() ? target.baseline(engine.launcher).sound : target.available();
            !ready) {
            throw Error("cannot tighten " + engine.engine.name + ": " + ready.error());
        }
        Search search(target, sandboxes);
        Section found = find_stack(search, engine);

        Section overhead{"What it buys and costs; times are medians and ranges of interleaved runs",
                         {}};
        for (const auto& [name, text] : overhead_of(target, search.stack())) {
            overhead.rows.push_back({name, "", text});
        }
        Section written{"Written to " + folder.string(), {}};
        fs::create_directories(folder);
        for (const FileContent& file :
             deployment_files(search.stack(), fs::absolute(folder), target.oci_spec())) {
            write_durably(file.path, file.content);
            written.rows.push_back({"", "", file.path.filename().string() + ": " + file.summary});
        }
        const Stack stack = as_written(search.stack(), folder);
        results.cells = check_stack(target, engine, stack);
        results.hosts[0].engines = {target.record()};
        results.hosts[0].policies.clear();
        for (const Placement& placement : stack) {
            results.hosts[0].policies.push_back(policy_record(placement.policy));
        }
        if (judge_check(results) != CheckVerdict::passed) {
            found.title = fmt::format("Do not deploy this stack on {}: its last check did not pass",
                                      engine.engine.name);
        }
        const Section warning{
            fmt::format(
                "This took {} launches. The stack is only as wide as the workload: what that "
                "did not do may be refused. Give each kind of work with --workload.",
                target.launches()),
            {}};
        write_durably(folder / "report.txt", listing({found, overhead, written, warning}));
    });
    results.hosts[0].milliseconds = since(started).count();
    return {results, failures};
}

} // namespace stackrig
