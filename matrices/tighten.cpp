#include "matrices/tighten.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "matrices/check.hpp"
#include "matrices/stack_search.hpp"
#include "results/grading.hpp"
#include "runners/deployment.hpp"
#include "search/timing.hpp"
#include "trials/host_record.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Remarks remarks_on(const LifePlan& life) {
    Remarks remarks;
    for (const LifeEvent event : life.events) {
        remarks.emplace_back(phrase_for(event), "");
    }
    for (const auto& [event, reason] : life.untried) {
        remarks.emplace_back(phrase_for(event), reason);
    }
    return remarks;
}

/// The files are tried in the rig's own folder, so that a run that fails or is cut off leaves none.
Stack as_drafted(const Stack& stack, const std::vector<FileContent>& files, const Rig& rig) {
    const fs::path draft = rig.folder() / "draft";
    fs::create_directory(draft);
    for (const FileContent& file : files) {
        write_durably(draft / file.path.filename(), file.content);
    }
    return as_written(stack, draft);
}

/// The search would build on such a file, which the result then replaces.
void require_free_drop_ins(const Plan& plan) {
    for (const CellPlan& cell : plan.engines.front().cells) {
        for (const Candidates& candidates : cell.routes) {
            const std::string& unit = candidates.front().route.unit;
            const fs::path file = fmt::format("/etc/systemd/system/{0}.d/{0}.conf", unit);
            if (candidates.front().runner == Runner::systemd && is_present(file)) {
                throw InputError(file.string() +
                                 ":1: the result would replace this drop-in. If "
                                 "`tighten` wrote it, roll it back by its INSTALL.txt first, and "
                                 "give its policy.toml to --extend. If it is your own, rename it");
            }
        }
    }
}

void search_and_check(EngineUnderTest& target, const Plan& plan, const SearchOptions& brief,
                      const fs::path& folder, Tightening& report, Results& results) {
    const EnginePlan& engine = plan.engines.front();
    target.expect_launches(estimate_search(plan, brief).launches);
    Draft draft(target, report.keeps_functions);
    search_stack(target, plan, brief, draft);
    draft.report(report);
    const Stack found = draft.stack();
    if (found.empty()) {
        return;
    }
    report.life = remarks_on(target.life());
    if (brief.earlier.exists()) {
        report.against_earlier = brief.earlier.difference_from(found);
    }

    const fs::path place = fs::absolute(folder);
    std::vector<FileContent> files = deployment_files(found, place, target.oci_spec());
    const Stack stack = as_drafted(found, files, target.rig());
    std::vector<Cell> cells = check_stack(target, engine, stack);
    if (std::ranges::all_of(cells, [](const Cell& cell) { return holds(cell.trials.front()); })) {
        // Where the stack is the host's, each launch takes a restart.
        const bool restarts = std::ranges::any_of(
            stack, [](const Placement& each) { return each.route.host_wide(); });
        report.timing = time_launches(target, stack, restarts ? 3 : 5);
    }
    results.hosts[0].engines = {target.finish(cells)};
    results.cells = std::move(cells);
    results.hosts[0].policies.clear();
    for (const Placement& placement : stack) {
        results.hosts[0].policies.push_back(policy_record(placement.policy));
    }

    judge_again(results);
    fs::create_directories(folder);
    if (grade_of(results) == Grade::passed) {
        append(files, rollout_files(engine.engine, found, place, target.oci_spec()));
        for (const FileContent& file : files) {
            write_durably(file.path, file.content);
            report.written.emplace_back(file.path.filename(), file.summary);
        }
    }
}

} // namespace

MeasureResult tighten(Plan plan, const SearchOptions& brief, const fs::path& folder,
                      std::optional<Tightening>& found) {
    require_free_drop_ins(plan);
    plan.options.whole_life = !brief.exact;
    const EnginePlan& engine = plan.engines.front();
    return with_plan(plan, Measurement::tighten, [&](Rig& rig, Results& results) {
        EngineUnderTest target(rig, engine.engine, engine.launcher);
        Tightening report{.engine = engine.engine.name,
                          .is_service = engine.engine.shape == Engine::Shape::service,
                          .keeps_functions = !brief.exact && runs_any_code(engine.engine)};
        report.obstacle = target.available()
                              ? target.baseline(engine.launcher).fault
                              : Reason{Reason::Kind::cannot_try, {target.available().error()}};
        if (!report.obstacle) {
            search_and_check(target, plan, brief, folder, report, results);
        }
        report.launches = target.launches();
        report.restarts = rig.host().restarts();
        found = report;
    });
}

SearchEstimate estimate_tightening(const Plan& plan, const SearchOptions& brief) {
    require_free_drop_ins(plan);
    const Engine& engine = plan.engines.front().engine;
    SearchEstimate estimate = estimate_search(plan, brief);
    if (engine.shape == Engine::Shape::service && !brief.exact) {
        estimate.life = remarks_on(plan_life(engine.unit));
    }
    return estimate;
}

} // namespace stackrig
