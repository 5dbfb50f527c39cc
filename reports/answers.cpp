#include "reports/answers.hpp"

#include "reports/cell_notes.hpp"
#include "reports/phrases.hpp"
#include "reports/reasons.hpp"
#include "results/changes.hpp"
#include "results/grading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace stackrig {
namespace {

using Own = PlainAnswer::Own;

void answer_default(const Cell& cell, PlainAnswer& answer) {
    switch (cell.is_measured() ? cell.applied : Applied::unknown) {
    case Applied::yes:
        answer.protection = Protection::on;
        answer.by_default = "on";
        break;
    case Applied::partial:
        answer.protection = Protection::partly;
        answer.by_default = "on in some threads";
        break;
    case Applied::no:
        answer.protection = Protection::off;
        answer.by_default = "off";
        return;
    case Applied::unknown:
        answer.by_default = cell.was_skipped() ? "not measured" : "unknown";
        return;
    }
    if (cell.layer == LayerId::user_ns && has_finding(cell.findings, Finding::Kind::host_root)) {
        answer.protection = Protection::partly;
        answer.by_default += ", with host root";
    }
}

std::string how_to_add(const Cell& cell, const Trial& trial) {
    const Strings limits = limits_of(cell, trial);
    return fmt::format("{} {}{}", cell.applied == Applied::yes ? "add your own" : "add it",
                       means_of(trial), limits.empty() ? "" : " (" + join(limits, "; ") + ")");
}

void answer_own(const Cell& cell, PlainAnswer& answer) {
    const auto any = [&](Outcome outcome) {
        return std::ranges::count(cell.trials, outcome, &Trial::outcome) > 0;
    };
    const auto say = [&](Own own, std::string how) {
        answer.own = own;
        answer.how = std::move(how);
    };
    const bool is_on = cell.applied == Applied::yes;
    if (const Trial* trial = cell.is_measured() ? answering_trial(cell) : nullptr) {
        answer.trial = trial;
        say(Own::can_be_added, how_to_add(cell, *trial));
    } else if (cell.was_skipped()) {
        say(Own::not_measured, cell.applied == Applied::unknown ? "" : "adding it was not tried");
    } else if (cell.at_rest) {
        say(Own::not_asked, "");
    } else if (cell.effort == Effort::engine_blocks) {
        // The mildest policy comes last, and its failure is the one that says most. A route on
        // which the engine runs has come nearer than one on which it does not.
        const auto backwards = std::views::reverse(cell.trials);
        answer.trial = first_that(backwards, [](const Trial& each) {
            return harms(each) && each.outcome == Outcome::weakens;
        });
        answer.trial = answer.trial == nullptr ? first_that(backwards, harms) : answer.trial;
        const Outcome outcome = answer.trial == nullptr ? Outcome{} : answer.trial->outcome;
        const std::string untried = join(cell.untried_routes, ", ");
        say(Own::out_of_reach,
            fmt::format("adding {} {}{}", is_on ? "more" : "it",
                        outcome == Outcome::weakens    ? "loses another protection"
                        : outcome == Outcome::degrades ? "stops something from working"
                                                       : "breaks the engine",
                        untried.empty() ? "" : " (not tried: " + untried + ")"));
    } else if (cell.effort == Effort::not_exposed) {
        say(Own::out_of_reach, is_on ? "no way to add your own" : "no way to add it");
    } else if (is_beyond_launch(cell)) {
        say(Own::beyond_launch, "not reached by the launch");
    } else if (any(Outcome::inconclusive) || (!is_on && cell.label != Label::pass)) {
        say(Own::inconclusive, "adding it is inconclusive");
    } else if (is_on && any(Outcome::already)) {
        say(Own::nothing_to_add, "nothing to add");
    } else {
        say(Own::not_measured, "adding more is undecided");
    }
}

/// Whether the cell was skipped outside the lab, where it could be measured.
bool needs_lab(const Results& results, const Cell& cell) {
    const HostRecord* host = host_of(results, cell);
    return cell.was_skipped() && host != nullptr && host->lab.empty();
}

} // namespace

std::string PlainAnswer::text() const {
    return how.empty() ? by_default : by_default + "; " + how;
}

PlainAnswer plain_answer(const Cell& cell) {
    PlainAnswer answer;
    answer_default(cell, answer);
    answer_own(cell, answer);
    return answer;
}

std::string means_of(const Trial& trial) {
    static const std::map<std::string, std::string> usual{{"launch", "by wrapping its launch"},
                                                          {"flags", "with a flag"},
                                                          {"oci", "in config.json"},
                                                          {"pod", "in the pod's spec"},
                                                          {"kubelet", "in the kubelet's settings"},
                                                          {"cgroup", "on its cgroup"}};
    if (usual.contains(trial.route)) {
        return usual.at(trial.route);
    }
    // Such a route is named after its unit or its file, unless the engine file names it.
    if (contains(trial.route, ".")) {
        return (trial.runner == "systemd" ? "with a drop-in for " : "in ") + trial.route;
    }
    return "through " + trial.route;
}

Strings limits_of(const Cell& cell, const Trial& trial) {
    Strings limits;
    const auto harms_here = [&](const Trial& other) {
        return other.route == trial.route && other.runner == trial.runner && harms(other);
    };
    if (std::ranges::any_of(trial.findings, lets_domain_escape)) {
        limits.emplace_back("only a policy that it can escape works");
    } else if (has_finding(trial.findings, Finding::Kind::had_to_allow)) {
        limits.emplace_back("only a milder policy works");
    }
    if (has_finding(trial.findings, Finding::Kind::merged_with_own) ||
        has_finding(trial.findings, Finding::Kind::label_replaced)) {
        limits.emplace_back("yours replaces the engine's policy, so start from that");
    }
    if (limits.empty() && std::ranges::any_of(cell.trials, harms_here)) {
        limits.emplace_back("some policies fail");
    }
    if (cell.layer == LayerId::user_ns && has_finding(trial.findings, Finding::Kind::host_root)) {
        limits.emplace_back("root stays host root");
    }
    if (!trial.losses.empty()) {
        limits.emplace_back("another protection is lost");
    }
    return limits;
}

Protection protection_in_check(const Results& results, const Cell& cell) {
    const Trial& trial = cell.trials.at(0);
    const Grade grade = grade_of(results, cell);
    if (grade == Grade::passed && holds(trial)) {
        return trial.losses.empty() ? Protection::on : Protection::partly;
    }
    return grade == Grade::failed ? Protection::off : Protection::unknown;
}

std::string what_works(const Trial& trial) {
    using Kind = Finding::Kind;
    const bool is_limit = parse_number<std::uint64_t>(trial.policy).has_value();
    Strings parts{is_limit ? "a limit of " + trial.policy + " works"
                           : "the policy '" + trial.policy + "' works"};
    for (const Finding& finding : trial.findings) {
        if (has(std::array{Kind::engine_alone, Kind::had_to_allow, Kind::still_open,
                           Kind::not_probed},
                finding.kind) ||
            (finding.kind == Kind::helper_lacks &&
             has_finding(trial.findings, Kind::had_to_allow))) {
            parts.push_back(finding_text(finding));
        }
    }
    return join(parts, "; ");
}

std::string answer_detail(const Cell& cell) {
    const PlainAnswer answer = plain_answer(cell);
    // The exit code is 3 for a trial that is inconclusive, whatever the others have shown.
    const auto open = std::ranges::find(cell.trials, Outcome::inconclusive, &Trial::outcome);
    if (open != cell.trials.end()) {
        return fmt::format("'{}' on {} is inconclusive: {}", open->policy, open->route,
                           open->detail);
    }
    if (answer.own == Own::can_be_added) {
        return what_works(*answer.trial);
    }
    if (const Trial* trial = answer.trial) {
        return fmt::format("'{}' on {}: {}", trial->policy, trial->route, harm_text(*trial));
    }
    if (is_beyond_launch(cell)) {
        return finding_text({Finding::Kind::launch_only, cell.layer.id});
    }
    return answer.own == Own::nothing_to_add ? "" : cell.reason;
}

std::string summary_text(const Results& results) {
    std::map<Protection, int> protections;
    std::map<Own, int> lacking;
    int escapable = 0;
    for (const Cell& cell : results.cells) {
        const PlainAnswer answer = plain_answer(cell);
        if (grade_of(results, cell) == Grade::incomplete ||
            (answer.protection == Protection::unknown && answer.own == Own::not_asked)) {
            ++lacking[Own::inconclusive];
        } else if (answer.protection == Protection::on || answer.protection == Protection::partly) {
            ++protections[answer.protection];
        } else if (answer.own == Own::can_be_added &&
                   std::ranges::any_of(answer.trial->findings, lets_domain_escape)) {
            ++escapable;
        } else {
            ++lacking[answer.own];
        }
    }
    Strings parts;
    for (const auto& [count, state] :
         {std::pair{protections[Protection::on], "on by default"},
          {protections[Protection::partly], "partly on"},
          {lacking[Own::can_be_added], "off and can be added"},
          {escapable, "off and can be added only in a form that the engine can escape"},
          {lacking[Own::out_of_reach], "off and could not be added"},
          {lacking[Own::beyond_launch], "off and not reached by the launch"},
          {lacking[Own::not_asked], "off"},
          {lacking[Own::inconclusive], "inconclusive"},
          {lacking[Own::not_measured], "not measured"}}) {
        if (count > 0) {
            parts.push_back(fmt::format("{} {} {}", count, count == 1 ? "is" : "are", state));
        }
    }
    const Strings engines = distinct(results.cells, &Cell::engine);
    const std::size_t layers = distinct(results.cells, &Cell::layer).size();
    const std::string whole =
        engines.size() == 1
            ? fmt::format("{} layer{} on {}", layers, layers == 1 ? "" : "s",
                          row_name(results, engines[0]))
            : fmt::format("{} pairs of an engine and a layer", results.cells.size());
    return fmt::format("Of {}: {}.{}", whole, join(parts, ", "),
                       grade_of(results) == Grade::incomplete ? " Some evidence is missing." : "");
}

std::string next_step_text(const Results& results) {
    const auto any = [&](Own own) {
        return std::ranges::any_of(results.cells,
                                   [&](const Cell& cell) { return plain_answer(cell).own == own; });
    };
    if (!results.regressions.empty()) {
        return "Undo the changes for the worse, or accept them with --update.";
    }
    if (is_audit(results)) {
        return "Give `inspect` --policy or --expect, to have it judge these.";
    }
    if (grade_of(results) == Grade::incomplete) {
        return "Fix the reasons below, and run again.";
    }
    const bool lab_helps = std::ranges::any_of(
        results.cells, [&](const Cell& cell) { return needs_lab(results, cell); });
    const std::string rest = lab_helps ? " Add --lab to measure the rest in a VM." : "";
    if (any(Own::can_be_added)) {
        return "Test your own policy with `stackrig check`, or let `stackrig tighten` write one." +
               rest;
    }
    return (any(Own::out_of_reach) || any(Own::beyond_launch)
                ? "`stackrig explain` shows why a layer could not be added."
                : "There is nothing to add.") +
           rest;
}

bool is_unmeasured(const Cell& cell) {
    return cell.applied == Applied::unknown && cell.was_skipped();
}

Strings unmeasured_notes(const Results& results) {
    CellNotes notes(results);
    for (const Cell& cell : results.cells) {
        if (is_unmeasured(cell)) {
            notes.add(cell, cell.reason.empty() ? "no reason was recorded" : cell.reason);
        }
    }
    return notes.lines();
}

} // namespace stackrig
