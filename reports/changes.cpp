#include "reports/changes.hpp"

#include "host/hash.hpp"
#include "reports/answers.hpp"
#include "reports/evidence.hpp"
#include "reports/exposure.hpp"
#include "reports/listing.hpp"
#include "reports/phrases.hpp"
#include "results/changes.hpp"
#include "results/hosts.hpp"
#include "results/verdict.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Enough for every capability.
constexpr std::size_t most_names = 48;

std::string outcome_text(const Trial& trial) {
    std::string text = word_for(trial.outcome);
    if (trial.cause && !trial.cause->needs.empty()) {
        return fmt::format("{} ({} {})", text, trial.cause->proven ? "needs" : "suspected:",
                           join(trial.cause->needs, ", "));
    }
    return holds(trial) || trial.detail.empty() ? text : text + " (" + trial.detail + ")";
}

std::string trial_change_text(const Change& change) {
    const auto [old, now] = std::pair(change.trial_before, change.trial_after);
    const Trial& trial = old == nullptr ? *now : *old;
    const std::string name =
        fmt::format("'{}' on {} ({})", trial.policy, trial.route, trial.runner);
    if (change.kind == Change::Kind::posture) {
        return fmt::format("with {}, {}", name, difference_text(change.difference, most_names));
    }
    const std::string was =
        change.kind == Change::Kind::cause ? outcome_text(trial) : word_for(trial.outcome);
    return fmt::format("{}: {} -> {}", name, old == nullptr ? "not tried" : was,
                       now == nullptr ? "not tried" : outcome_text(*now));
}

std::string change_text(const Change& change) {
    using Kind = Change::Kind;
    const auto [old, now] = std::pair(change.before, change.after);
    switch (change.kind) {
    case Kind::no_longer_measured:
        return "it is no longer measured: " +
               (now == nullptr ? "the run left it out" : now->reason);
    case Kind::newly_measured:
        return "it is newly measured: " + plain_answer(*now).text();
    case Kind::applied:
        return fmt::format("by default: {} -> {}", plain_answer(*old).by_default,
                           plain_answer(*now).by_default);
    case Kind::bare_threads:
        return fmt::format("threads without it: {} -> {}", old->threads.bare(),
                           now->threads.bare());
    case Kind::engine_only:
        return "it is now measured without its product";
    case Kind::effort:
        return fmt::format("your own: {} -> {}", plain_answer(*old).how, plain_answer(*now).how);
    case Kind::unpaired_threads:
        return "threads that only one side has: " + first_few(change.threads);
    case Kind::stacked:
        return change.worse ? "it is no longer in the stack that works, or --stacks was left out"
                            : "a layer has joined the stack that works";
    case Kind::stack_posture:
        return "under the stack, " + difference_text(change.difference, most_names);
    case Kind::posture:
    case Kind::outcome:
    case Kind::cause:
        break;
    }
    return change.trial_before == change.trial_after
               ? difference_text(change.difference, most_names)
               : trial_change_text(change);
}

/// " on HOST", where the results are of several machines.
std::string where(const Results& before, const Results& after, const Change& change) {
    const auto several = [&](const Results& results) {
        return std::ranges::any_of(results.hosts, [&](const HostRecord& host) {
            return !same_machine(host.name, results.hosts.front().name);
        });
    };
    const Cell& cell = change.after == nullptr ? *change.before : *change.after;
    return several(before) || several(after) ? " on " + cell.host : "";
}

/// Everything about a run that is not a cell, by name.
std::map<std::string, Strings> facts_of(const Results& results) {
    std::map<std::string, Strings> facts;
    for (const HostRecord& host : results.hosts) {
        for (const auto& [name, value] : {std::pair{"system", host.os},
                                          {"kernel", host.kernel},
                                          {"LSM", host.lsm},
                                          {"cgroups", host.cgroups},
                                          {"systemd", host.systemd},
                                          {"stackrig", host.stackrig},
                                          {"workload", host.workload}}) {
            add_once(facts[name], value);
        }
        constexpr std::size_t short_hash = 12;
        for (const EngineRecord& engine : host.engines) {
            add_once(facts["engine " + engine.name], engine.version);
            for (const auto& [path, hash] : engine.programs) {
                add_once(facts["file " + path], hash.substr(0, short_hash));
            }
        }
        for (const PolicyRecord& policy : host.policies) {
            add_once(facts[fmt::format("{} policy '{}'", name_of(policy.layer), policy.name)],
                     sha256(policy.text + policy.source).substr(0, short_hash));
        }
    }
    return facts;
}

/// What differs around the cells: hosts, engines, policies and the workload.
Strings circumstances_between(const Results& before, const Results& after) {
    auto old = facts_of(before);
    auto now = facts_of(after);
    for (const auto& [name, values] : now) {
        old.try_emplace(name);
    }
    Strings lines;
    const auto shown = [](const Strings& values) {
        return values.empty() ? "none" : join(values, ", ");
    };
    for (const auto& [name, values] : old) {
        if (values != now[name]) {
            lines.push_back(fmt::format("{}: {} -> {}", name, shown(values), shown(now[name])));
        }
    }
    return lines;
}

} // namespace

void hold_against(Results& results, const Results& expected) {
    Expectation expectation{expected.hosts.empty() ? "" : expected.hosts.front().started, {}};
    for (const Change& change : changes_between(expected, results)) {
        const Cell& cell = change.cell();
        if (change.worse) {
            results.regressions.push_back({cell.engine, cell.layer, change_text(change)});
        } else {
            expectation.other_changes.push_back(fmt::format(
                "{} under {}: {}", cell.engine, cell.layer.name(), change_text(change)));
        }
    }
    for (const ExposureChange& change : exposure_changes(expected, results)) {
        if (change.worse) {
            results.regressions.push_back({change.engine, {}, exposure_change_text(change)});
        } else {
            expectation.other_changes.push_back(change.engine + ": " +
                                                exposure_change_text(change));
        }
    }
    append(expectation.other_changes, circumstances_between(expected, results));
    results.expectation = expectation;
}

std::string changes_view(const Results& before, const Results& after) {
    const std::vector<Change> changes = changes_between(before, after);
    std::vector<Section> sections;
    for (const Change& change : changes) {
        const std::string title = row_name(after, change.cell().engine) + " under " +
                                  change.cell().layer.name() + where(before, after, change);
        if (sections.empty() || sections.back().title != title) {
            sections.push_back({title, {}});
        }
        sections.back().rows.push_back(
            {change.worse ? "worse" : "changed", "", change_text(change)});
    }
    const std::vector<ExposureChange> probed = exposure_changes(before, after);
    for (const ExposureChange& change : probed) {
        const std::string title = "The exposure of " + change.engine +
                                  (after.hosts.size() > 1 ? " on " + change.host : "");
        if (sections.empty() || sections.back().title != title) {
            sections.push_back({title, {}});
        }
        sections.back().rows.push_back(
            {change.worse ? "worse" : "changed", "", exposure_change_text(change)});
    }
    Section around{"Around the cells", {}};
    for (const std::string& line : circumstances_between(before, after)) {
        around.rows.push_back({"changed", "", line});
    }
    if (!around.rows.empty()) {
        sections.push_back(around);
    }
    if (const Strings engines = engines_without_postures(before, after); !engines.empty()) {
        sections.push_back({"Only the cells of " + first_few(engines) +
                                " were compared, since an older file holds no postures. Record it "
                                "again to have those compared too.",
                            {}});
    }
    Strings unread = engines_with_unread_filters(before);
    for (const std::string& engine : engines_with_unread_filters(after)) {
        add_once(unread, engine);
    }
    const std::string but =
        unread.empty() ? ""
                       : " The filters of " + first_few(unread) +
                             " were only counted; `inspect --filters` reads their syscalls.";
    const auto worse = std::ranges::count(changes, true, &Change::worse) +
                       std::ranges::count(probed, true, &ExposureChange::worse);
    sections.push_back(
        {(changes.empty() && probed.empty() ? "No cell has changed."
                                            : fmt::format("Changes: {}. For the worse: {}.",
                                                          changes.size() + probed.size(), worse)) +
             but,
         {}});
    return listing(sections);
}

} // namespace stackrig
