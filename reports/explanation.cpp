#include "reports/explanation.hpp"

#include "host/error.hpp"
#include "reports/answers.hpp"
#include "reports/exposure.hpp"
#include "reports/phrases.hpp"
#include "reports/reasons.hpp"
#include "results/grading.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

const Cell& find_cell(const Results& results, const std::string& engine, const std::string& layer) {
    Strings engines;
    Strings layers;
    for (const Cell& cell : results.cells) {
        engines.push_back(cell.engine);
        if (cell.engine == engine && cell.layer.name() == layer) {
            return cell;
        }
        if (cell.engine == engine) {
            layers.push_back(cell.layer.name());
        }
    }
    throw InputError("these results have no such cell: " +
                     (layers.empty() ? unknown_name("engine", engine, engines)
                                     : unknown_name("layer", layer, layers)));
}

Section trial_section(const Trial& trial, const std::string& layer) {
    Section section{route_text(trial) + ": " + trial_text(trial), {{"outcome", "", trial.detail}}};
    for (const Difference& loss : trial.losses) {
        section.rows.push_back({"lost", "", difference_text(loss, loss.values.size())});
    }
    for (const SettingResult& setting : trial.settings) {
        section.rows.push_back(
            {setting.key, "", word_for(setting.outcome) + ": " + setting.detail});
    }
    Strings unproven =
        mapped(trial.unproven, [&](const Unproven& each) { return word_for(each.claim); });
    if (!unproven.empty()) {
        section.rows.push_back({"claims not shown", "", join(unproven, ", ")});
    }
    if (trial.control && trial.control->result != Control::Result::no_probe) {
        section.rows.push_back(
            {"control", "",
             fmt::format("{}: {} without the policy, {} with it", trial.control->call,
                         trial.control->without, trial.control->with)});
    }
    if (trial.cause) {
        section.rows.push_back({"cause", "", cause_text(*trial.cause, trial.cause->needs.size())});
    }
    for (const LaunchRecord& launch : trial.launches) {
        section.rows.push_back({launch.purpose + (launch.relaunch ? ", relaunched" : ""), "",
                                fmt::format("{} ms, {}", launch.milliseconds, launch.ending)});
        for (const ProcessRecord& process : launch.processes) {
            for (const ThreadGroup& group : process.threads) {
                const auto posture = group.posture.find(layer);
                section.rows.push_back(
                    {"", "",
                     fmt::format("PID {}, {} x {}: {}", process.pid, group.count,
                                 first_few(group.names),
                                 posture == group.posture.end() ? "unread" : posture->second)});
            }
        }
    }
    for (const std::string& command :
         trial.launches.empty() ? Strings{} : trial.launches[0].commands) {
        section.rows.push_back({"command", "", command});
    }
    return section;
}

/// The run's own arguments, with this cell's engine and layer in the place of the rest.
std::string rerun_command(const HostRecord& host, const Cell& cell) {
    if (host.command == Measurement::check || host.command == Measurement::probe) {
        return fmt::format("stackrig {} {}{}", word_for(host.command),
                           host.lab.empty() ? "" : "--lab ", shell_line(host.arguments));
    }
    const auto engine = std::ranges::find_if(host.engines, [&](const EngineRecord& each) {
        return cell.engine == each.name || cell.engine == each.name + " on " + cell.host;
    });
    const Strings selector = engine == host.engines.end() ? Strings{} : engine->arguments;
    Strings words{"stackrig", "run", "--layer=" + cell.layer.name()};
    if (!host.lab.empty() || cell.was_skipped()) {
        words.emplace_back("--lab");
    }
    for (const std::string& word : host.arguments) {
        if (word == "--") {
            break;
        }
        // Another engine's binary would be refused.
        const bool foreign =
            word.starts_with("--binary=") && engine != host.engines.end() &&
            !engine->programs.contains(word.substr(word.find('=', word.find('=') + 1) + 1));
        if (!foreign && !word.starts_with("--engine=") && !word.starts_with("--unit=") &&
            !word.starts_with("--layer=")) {
            words.push_back(word);
        }
    }
    append(words, selector);
    return shell_line(words);
}

} // namespace

CellDetails details_of(const Results& results, const Cell& cell) {
    const std::string& engine = cell.engine;
    const std::string layer = cell.layer.name();
    Section head{
        fmt::format("{} under {}: {}", row_name(results, engine), layer, plain_answer(cell).text()),
        {{"by default", "", applied_text(cell)},
         {"from the host", "", cell.inherited},
         {"your own", "", answer_detail(cell)}}};
    std::erase_if(head.rows, [](const Row& row) { return row.comment.empty(); });
    if (const Trial* answer = plain_answer(cell).trial) {
        for (const std::string& setting : answer->to_deploy) {
            head.rows.push_back({"what to set", "", setting});
        }
    }
    if (!cell.engine_only.empty()) {
        head.rows.push_back({"engine-only", "", cell.engine_only});
    }
    for (const Strings& untried : {cell.untried_routes, cell.untried_policies}) {
        for (const std::string& each : untried) {
            head.rows.push_back({"not tried", "", each});
        }
    }
    CellDetails evidence{.sections = {head}, .host = {}, .rerun = {}};
    for (const Trial& trial : cell.trials) {
        evidence.sections.push_back(trial_section(trial, name_of(cell.layer.id)));
    }
    if (const auto host = std::ranges::find(results.hosts, cell.host, &HostRecord::name);
        host != results.hosts.end()) {
        evidence.host = host_text(*host);
        evidence.rerun = rerun_command(*host, cell);
    }
    return evidence;
}

std::string explanation(const Results& results, const std::string& engine,
                        const std::string& layer) {
    const auto [sections, host, rerun] = details_of(results, find_cell(results, engine, layer));
    std::string text = listing(sections);
    if (!host.empty()) {
        text += "\n" + wrapped("Measured on ", host);
        text += "To measure it again:\n  " + printable(rerun) + "\n";
    }
    return text;
}

namespace {

/// A row for each layer and setting of one engine's stack, and the causes of what has failed.
std::string stack_view(const Results& results, bool with_causes) {
    Section section{row_name(results, results.cells.at(0).engine) + ", with these layers together",
                    {}};
    std::string causes;
    std::set<std::vector<LayerId>> told;
    for (const Cell& cell : results.cells) {
        const Trial& trial = cell.trials.at(0);
        Strings remarks = trial.notes;
        for (const Finding& finding : with_causes ? Findings{} : trial.findings) {
            // Launchers and clients are seldom meant to have the sandbox's layers.
            if (finding.kind == Finding::Kind::helper_lacks) {
                std::erase(remarks, printable(finding_text(finding)));
            }
        }
        for (const std::string& note : cell.notes) {
            add_once(remarks, note);
        }
        // An engine whose layer was rejected never ran, so it has said nothing.
        const bool rejected = trial.outcome == Outcome::rejected;
        // A failure's reason stands at the top of a short view.
        const bool is_told = !with_causes && !holds(trial) && trial.outcome != Outcome::unverified;
        if (!is_told && (!trial.cause || !trial.losses.empty() || rejected)) {
            remarks.insert(remarks.begin(), trial.detail);
        }
        section.rows.push_back(
            {cell.layer.name(), word_for(trial.outcome),
             fmt::format("'{}' on {}. {}", trial.policy, route_text(trial), join(remarks, "; "))});
        for (const SettingResult& setting : trial.settings) {
            section.rows.push_back({setting.key, word_for(setting.outcome), setting.detail});
        }
        if (const auto& cause = trial.cause; cause && told.insert(cause->layers).second) {
            constexpr std::size_t most_lost = 12;
            if (!trial.losses.empty()) {
                causes += wrapped("Lost: ", differences_text(trial.losses, most_lost));
            } else if (!rejected || cause->summary != trial.detail) {
                causes += wrapped(trial.outcome == Outcome::degrades ? "Seen: " : "It said: ",
                                  cause->summary);
            }
            const std::string culprit =
                cause->layers.size() == 1 ? name_of(cause->layers[0]) + ": " : "";
            if (trial.losses.empty() || !cause->needs.empty() || cause->layers.size() > 1) {
                causes += wrapped("Cause: ", culprit + cause_text(*cause, cause->needs.size()));
            }
        }
    }
    std::string text = listing({section}) + "\n" + (with_causes ? causes : "");
    for (const std::string& note : engine_only_notes(results)) {
        text += wrapped("", note);
    }
    return text;
}

/// What is wrong, why, where, and what to do about it.
std::string faults_view(const Results& results) {
    std::string text;
    Strings reasons;
    for (const CheckFault& fault : faults_of(results)) {
        // What keeps an engine from running keeps every layer from being tried.
        if (!fault.fails && has(reasons, fault.cause)) {
            continue;
        }
        reasons.push_back(fault.cause);
        text += wrapped(fault.fails ? "Do not deploy: " : "Not proven: ", fault.what + ".") +
                wrapped("  Why:   ", fault.cause) +
                (fault.places.empty() ? "" : wrapped("  Where: ", first_few(fault.places))) +
                wrapped("  Next:  ", fault.next_step) + "\n";
    }
    return text;
}

std::string join_blocks(const std::string& first, const std::string& second) {
    return first + (first.empty() || second.empty() || first.ends_with("\n\n") ? "" : "\n") +
           second;
}

std::string measured_on(const HostRecord& host) {
    return (host.lab.empty() ? "" : "This tested the lab, and not this host.\n") +
           wrapped("Measured on ", host_text(host));
}

} // namespace

std::string check_view(const Results& results, bool verbose) {
    std::string stacks;
    for (const std::string& engine : distinct(results.cells, &Cell::engine)) {
        stacks += stack_view(
            {results.hosts,
             filtered(results.cells, [&](const Cell& cell) { return cell.engine == engine; })},
            verbose);
    }
    return faults_view(results) +
           join_blocks(stacks, verbose ? exposure_view(results) : exposure_summary(results)) +
           measured_on(results.hosts.at(0)) + check_verdict_text(results) + "\n";
}

std::string probe_view(const Results& results) {
    std::string text;
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            Results own{.hosts = {host}, .cells = results.cells};
            own.hosts[0].engines = {engine};
            std::erase_if(own.cells, [&](const Cell& cell) {
                return cell.host != host.name || cell.engine != engine.name;
            });
            text += join_blocks(own.cells.empty() ? "" : stack_view(own, true), exposure_view(own));
        }
        text += measured_on(host);
    }
    const Grade grade = grade_of(results);
    if (std::ranges::any_of(results.cells, [&](const Cell& cell) {
            return grade_of(results, cell) == Grade::failed;
        })) {
        return text + "The stack fails, so do not deploy it.\n";
    }
    return text + (grade == Grade::incomplete ? "Some evidence is missing.\n" : "");
}

} // namespace stackrig
