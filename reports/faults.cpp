#include "reports/faults.hpp"

#include "layers/syscalls.hpp"
#include "reports/fallbacks.hpp"
#include "reports/listing.hpp"
#include "reports/phrases.hpp"
#include "reports/reasons.hpp"
#include "results/grading.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace stackrig {
namespace {

constexpr std::size_t most_needs = 8;

/// Whether a unit's line is a deny list with one of these on it, by name or by group.
bool denies_any(const std::string& line, const Strings& needs) {
    const auto start = line.find("=~");
    return start != std::string::npos &&
           std::ranges::any_of(split(line.substr(start + 2), " :"), [&](const std::string& word) {
               const auto group = syscall_groups().find(word);
               return std::ranges::any_of(needs, [&](const std::string& need) {
                   return upper_case(need) == upper_case(word) ||
                          (group != syscall_groups().end() && group->second.contains(need));
               });
           });
}

/// The search proves this cause and names no need, since the need would be to run as root.
bool fails_as_its_user(const Trial& trial) {
    return trial.cause && trial.cause->proven && trial.cause->needs.empty() &&
           trial.cause->layers == std::vector{LayerId::settings};
}

/// The trials of one engine that have not passed, and for the same reason.
struct TrialGroup {
    std::vector<const Cell*> cells;
    std::vector<const Trial*> trials;
    bool fails = false;
};

/// What was found of the cell's engine. Only the first layer of a stack has those findings.
Findings findings_beside(const Results& results, const Cell& cell) {
    Findings all;
    for (const Cell& each : results.cells) {
        if (each.engine == cell.engine && each.host == cell.host && !each.trials.empty()) {
            append(all, each.trials[0].findings);
        }
    }
    return all;
}

std::string subject_of(const Results& results, const Cell& cell) {
    const EngineRecord* engine = engine_of(results, cell);
    std::string name = cell.engine;
    using enum Finding::Kind;
    const Findings found = findings_beside(results, cell);
    const Finding* unrun = first_with(found, application_not_run, &Finding::kind);
    if (has_finding(found, ran_with_tests) || has_finding(found, ran_as_job) ||
        has_finding(found, only_stayed_up) || (engine != nullptr && engine->evidence.is_service)) {
        name = "your service '" + name + "'";
    } else if (engine != nullptr && engine->evidence.is_traced) {
        name = "your command '" + name + "'";
    } else if (unrun != nullptr && !join(unrun->values, "").empty()) {
        name = "your container '" + unrun->values[0] + "'";
    }
    const bool needs_host = results.hosts.size() > 1 && !cell.engine.ends_with(" on " + cell.host);
    return name + (needs_host ? " on " + cell.host : "");
}

/// As in "your seccomp and cap-drop policies".
std::string policies_text(std::vector<LayerId> layers) {
    const bool has_settings = std::erase(layers, LayerId::settings) > 0;
    if (layers.empty()) {
        return "your settings";
    }
    return "your " + joined_with_and(mapped(layers, [](LayerId layer) { return name_of(layer); })) +
           (layers.size() == 1 ? " policy" : " policies") + (has_settings ? " and settings" : "");
}

/// As in "without CAP_SETUID". It is empty unless a rerun has proven the cause in one layer.
std::string proven_condition(const Trial& trial) {
    if (fails_as_its_user(trial)) {
        return "as the user that your file names";
    }
    const auto& cause = trial.cause;
    if (!cause || !cause->proven || cause->needs.empty() || cause->layers.size() != 1) {
        return {};
    }
    const std::string needs = first_few(cause->needs, most_needs);
    const char* plural = cause->needs.size() == 1 ? "" : "s";
    const LayerId layer = cause->layers[0];
    if (std::ranges::any_of(cause->needs, is_a_removal)) {
        return "unless " + policies_text({layer}) +
               (layer == LayerId::settings ? " have " : " has ") + needs_text(*cause, most_needs);
    }
    if (layer == LayerId::seccomp) {
        return fmt::format("without the syscall{} {}", plural, needs);
    }
    if (layer == LayerId::pids_max) {
        return "unless it may have " + needs;
    }
    return layer == LayerId::cap_drop
               ? "without " + needs
               : fmt::format("without the {} rule{} {}", name_of(layer), plural, needs);
}

std::string step_after_break(const Trial& trial) {
    const auto& cause = trial.cause;
    if (fails_as_its_user(trial)) {
        return "Give that user the files, the port or the ambient capability that it lacks, and "
               "check again";
    }
    if (cause && cause->layers.size() > 1) {
        return "Leave one of those layers out, and check again";
    }
    if (cause && cause->cut_short && !cause->proven) {
        return "To find the cause, give the search more time with --cause-time";
    }
    if (!cause || cause->needs.empty()) {
        return "Make that policy milder or leave it out, and check again";
    }
    return std::string(std::ranges::all_of(cause->needs, is_a_removal) ? "Remove" : "Allow") +
           (cause->needs.size() == 1 ? " that" : " those") +
           (cause->cut_short ? " (a longer --cause-time may find that less will do)" : "") +
           ", and check again; or let `stackrig tighten` write a policy";
}

bool is_about_unseen_losses(const Trial& trial) {
    return !trial.unproven.empty() && trial.unproven.front().claim >= Claim::posture;
}

/// What was seen of a harmful policy, after any cause that the headline does not give.
std::string why_it_harms(const Trial& trial) {
    if (fails_as_its_user(trial)) {
        // The cause's summary ends with the advice that the next step gives.
        Trial plain = trial;
        plain.cause.reset();
        return symptom_text(plain);
    }
    const bool adds_cause = trial.cause && proven_condition(trial).empty() &&
                            (!trial.cause->needs.empty() || trial.cause->layers.size() > 1);
    return (adds_cause ? cause_text(*trial.cause, most_needs) + "; " : "") + symptom_text(trial);
}

std::vector<PolicyLine> lines_of_group(const TrialGroup& group) {
    std::vector<PolicyLine> lines;
    for (std::size_t i = 0; i < group.trials.size(); ++i) {
        const Trial& trial = *group.trials[i];
        // A layer's own lines are not to blame for a host or a baseline that fails.
        if (!group.fails && group.cells[i]->layer != LayerId::settings) {
            continue;
        }
        for (const PolicyLine& line :
             lines_to_blame(trial, trial.cause ? trial.cause->needs : Strings{})) {
            if (first_with(lines, line.place, &PolicyLine::place) == nullptr) {
                lines.push_back(line);
            }
        }
    }
    return lines;
}

Fault fault_of(const Results& results, const TrialGroup& group) {
    const Cell& cell = *group.cells.front();
    const Trial& trial = *group.trials.front();
    const std::string subject = subject_of(results, cell);
    const std::string policies =
        policies_text(trial.cause && !trial.cause->layers.empty()
                          ? trial.cause->layers
                          : distinct(group.cells, [](const Cell* each) { return each->layer.id; }));
    const std::string proven = proven_condition(trial);
    const std::string condition = proven.empty() ? "under " + policies : proven;
    const std::string why = harms(trial) ? why_it_harms(trial) : trial.detail;
    Fault fault{gravest_outcome(trial), group.fails, cell.engine, "", why,
                lines_of_group(group),  "",          group.cells};
    const auto say = [&](const std::string& predicate, const std::string& next_step) {
        fault.headline = subject + " " + predicate;
        fault.next_step = next_step;
    };
    switch (fault.outcome) {
    case Outcome::breaks:
        say("fails " + condition, step_after_break(trial) + ".");
        break;
    case Outcome::hangs:
        say("hangs " + condition, step_after_break(trial) + ".");
        break;
    case Outcome::degrades:
        say("runs, but part of its work fails " + condition,
            step_after_break(trial) + ". If that work does not matter, give " +
                flags_to_accept(trial));
        break;
    case Outcome::weakens:
        say("loses a protection " + condition,
            std::string(trial.cause && trial.cause->cut_short
                            ? "Raise --cause-time to have the cause found. "
                            : "") +
                "Change your policy so that the protection stays. Or accept any loss with "
                "--allow-weaker, or this one with " +
                flags_to_accept(trial));
        break;
    case Outcome::not_landed:
        say("is not covered by " + policies,
            "Correct the policy, or apply it by another route; `stackrig run` shows which routes "
            "reach the engine.");
        break;
    case Outcome::rejected:
        say("cannot be started with " + policies,
            "Correct what the message names, and check again.");
        break;
    default:
        if (const Finding* lacks = finding_of(trial.findings, Finding::Kind::lacks)) {
            say("does not run under its own file",
                printable("Grant it " + join(lacks->values, "; ")) +
                    ". `stackrig tighten` writes that, from a file that is privileged.");
            break;
        }
        say("could not be checked under " + policies,
            trial.proof == Proof::asserted
                ? "Confirm those settings yourself, or leave out --strict."
            : is_about_unseen_losses(trial)
                ? "Fix that, or accept any loss unseen with --allow-weaker."
                : "Fix that, and try again.");
    }
    return fault;
}

bool is_to_blame(const Results& results, const Cell& cell, const Trial& trial) {
    if (cell.at_rest) {
        return !holds(trial);
    }
    const HostRecord* host = host_of(results, cell);
    const bool is_judged = cell.trials.size() == 1 && host != nullptr &&
                           (host->ran_a_check() || host->command == Measurement::probe);
    // A layer that only stood beside the guilty ones is not to blame.
    return is_judged && grade_of(results, cell) != Grade::passed &&
           (!trial.cause || trial.cause->layers.empty() || has(trial.cause->layers, cell.layer.id));
}

bool belongs_to(const TrialGroup& group, const Cell& cell, const Trial& trial, bool fails) {
    const Trial& first = *group.trials.front();
    return group.cells.front()->engine == cell.engine && group.cells.front()->host == cell.host &&
           group.fails == fails && gravest_outcome(first) == gravest_outcome(trial) &&
           first.blamed == trial.blamed && harm_text(first) == harm_text(trial);
}

} // namespace

std::string Fault::text() const {
    return fmt::format("{}{}: {}. {}", headline,
                       lines.empty() ? "" : " (" + first_few(places()) + ")", why, next_step);
}

std::string line_text(const PolicyLine& line) {
    constexpr std::size_t longest = 60;
    const std::string& quoted = line.text.empty() ? line.key : line.text;
    return line.place + (quoted.empty() ? "" : ": " + trim(fitted(quoted, longest)));
}

std::vector<PolicyLine> lines_to_blame(const Trial& trial, const Strings& needs) {
    const auto is_named = [&](const PolicyLine& line) {
        return has(needs, "no " + line.key) || denies_any(line.text, needs) ||
               (fails_as_its_user(trial) && (lower_case(line.key).ends_with("user") ||
                                             lower_case(line.key).ends_with("group")));
    };
    const auto has_failed = [&](const PolicyLine& line) {
        return std::ranges::any_of(trial.settings, [&](const SettingResult& each) {
            return each.key == line.key && each.outcome == trial.outcome;
        });
    };
    const bool any_named = std::ranges::any_of(trial.places, is_named);
    const bool any_failed = std::ranges::any_of(trial.places, has_failed);
    return filtered(trial.places, [&](const PolicyLine& line) {
        return !line.place.empty() &&
               (any_named ? is_named(line) : !any_failed || has_failed(line));
    });
}

std::vector<Fault> faults_of(const Results& results) {
    std::vector<TrialGroup> groups;
    for (const Cell& cell : results.cells) {
        for (const Trial& trial : cell.trials) {
            if (!is_to_blame(results, cell, trial)) {
                continue;
            }
            const bool fails = grade_of(trial, false) == Grade::failed;
            TrialGroup* group = first_that(groups, [&](const TrialGroup& each) {
                return belongs_to(each, cell, trial, fails);
            });
            if (group == nullptr) {
                groups.push_back({{&cell}, {&trial}, fails});
            } else {
                group->cells.push_back(&cell);
                group->trials.push_back(&trial);
            }
        }
    }
    std::vector<Fault> faults = fallback_faults(results);
    append(faults, mapped(groups, [&](const TrialGroup& each) { return fault_of(results, each); }));
    std::ranges::stable_sort(faults, std::greater(), &Fault::fails);
    return faults;
}

} // namespace stackrig
