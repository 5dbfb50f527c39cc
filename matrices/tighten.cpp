#include "matrices/tighten.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "matrices/check.hpp"
#include "matrices/host_record.hpp"
#include "matrices/stack_search.hpp"
#include "reports/listing.hpp"
#include "results/verdict.hpp"
#include "runners/deployment.hpp"
#include "runners/rollout.hpp"
#include "search/overhead.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

std::vector<Row> life_rows(const LifePlan& life, const std::string& tried) {
    std::vector<Row> rows;
    rows.reserve(life.events.size() + life.untried.size());
    for (const LifeEvent event : life.events) {
        rows.push_back({phrase_for(event), tried, ""});
    }
    for (const auto& [event, reason] : life.untried) {
        rows.push_back({phrase_for(event), "not " + tried, reason});
    }
    return rows;
}

Section overhead_section(EngineUnderTest& target, const Stack& stack) {
    Section overhead{"What it buys and costs; times are medians and ranges of interleaved runs",
                     {}};
    for (const auto& [name, text] : overhead_of(target, stack)) {
        overhead.rows.push_back({name, "", text});
    }
    return overhead;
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

Section publish(const std::vector<FileContent>& files, const fs::path& folder) {
    Section written{"Written to " + folder.string(), {}};
    for (const FileContent& file : files) {
        write_durably(file.path, file.content);
        written.rows.push_back({"", "", file.path.filename().string() + ": " + file.summary});
    }
    return written;
}

Section closing_words(EngineUnderTest& target, const SearchOptions& brief) {
    const int restarts = target.rig().host().restarts();
    const char* limit = !brief.exact && runs_any_code(target.engine())
                            ? "The stack keeps each function of the probe, and is otherwise"
                            : "The stack is";
    return {fmt::format("This took {} launches{}. {} only as wide as the workload: what that did "
                        "not do may be refused. Give each kind of work with --workload.",
                        target.launches(),
                        // One more takes the stack off.
                        restarts == 0 ? "" : fmt::format(" and {} restarts", restarts + 1), limit),
            {}};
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

} // namespace

MeasureResult tighten(Plan plan, const SearchOptions& brief, const fs::path& folder) {
    require_free_drop_ins(plan);
    plan.options.relaunch = true;
    plan.options.whole_life = !brief.exact;
    plan.options.probes = true;
    const EnginePlan& engine = plan.engines.front();
    const std::string& name = engine.engine.name;
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, Measurement::tighten)}, .cells = {}};
    const Failures failures = with_plan(plan, results, [&](Rig& rig) {
        EngineUnderTest target(rig, engine.engine, engine.launcher);
        if (const auto& ready =
                target.available() ? target.baseline(engine.launcher).sound : target.available();
            !ready) {
            throw Error("cannot tighten " + name + ": " + ready.error());
        }
        target.expect_launches(estimate_search(plan, brief).launches);
        Draft draft(target, !brief.exact && runs_any_code(engine.engine));
        search_stack(target, plan, brief, draft);
        const Stack found = draft.stack();
        std::vector<Section> report{{"The tightest stack that works on " + name, draft.rows()}};
        if (found.empty()) {
            throw Error("no layer could be added, so nothing was written.\n" + listing(report));
        }
        if (const auto rows = life_rows(target.life(), "tried"); !rows.empty()) {
            report.push_back({"Besides its start, its work and a clean stop", rows});
        }
        if (brief.earlier.exists()) {
            report.push_back({"Against the earlier policy", brief.earlier.difference_from(found)});
        }
        report.push_back(overhead_section(target, found));

        const fs::path place = fs::absolute(folder);
        std::vector<FileContent> files = deployment_files(found, place, target.oci_spec());
        const Stack stack = as_drafted(found, files, rig);
        results.cells = check_stack(target, engine, stack);
        results.hosts[0].engines = {target.record()};
        results.hosts[0].policies.clear();
        for (const Placement& placement : stack) {
            results.hosts[0].policies.push_back(policy_record(placement.policy));
        }
        fs::create_directories(folder);
        if (judge_check(results) == CheckVerdict::passed) {
            append(files, rollout_files(engine.engine, found, place, target.oci_spec()));
            report.push_back(publish(files, folder));
        } else {
            report.front().title = fmt::format("Do not deploy this stack on {}: its last check did "
                                               "not pass, so its files were not written",
                                               name);
        }
        report.push_back(closing_words(target, brief));
        write_durably(folder / "report.txt", listing(report));
    });
    results.hosts[0].milliseconds = since(started).count();
    return {results, failures};
}

std::string describe_tightening(const Plan& plan, const SearchOptions& brief) {
    require_free_drop_ins(plan);
    const Engine& engine = plan.engines.front().engine;
    const SearchEstimate estimate = estimate_search(plan, brief);
    Section section{fmt::format("A dry run: nothing is changed. Tightening {} would take about {} "
                                "launches, and restart {}.",
                                engine.name, estimate.launches,
                                estimate.restarts.empty() ? "no service" : "these services"),
                    {}};
    for (const auto& [unit, count] : estimate.restarts) {
        section.rows.push_back({unit, fmt::format("about {} times", count),
                                plan.options.allow_restart ? "" : "only with --allow-restart"});
    }
    if (engine.shape != Engine::Shape::service || brief.exact) {
        return listing({section});
    }
    return listing({section,
                    {"Besides its start, its work and a clean stop",
                     life_rows(plan_life(engine.unit), "to be tried")}});
}

} // namespace stackrig
