#include "reports/verdicts.hpp"

#include "reports/changes.hpp"
#include "reports/fallbacks.hpp"
#include "reports/listing.hpp"
#include "reports/phrases.hpp"
#include "reports/reasons.hpp"
#include "results/grading.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// In the order of LayerId.
const Strings audit_headings{"seccomp", "apparmor", "selinux", "user-ns", "caps", "nnp", "pids"};

Strings shared_namespaces(const EngineRecord& record) {
    Strings shared;
    for (const std::string name : {"pid", "net", "ipc", "uts", "mnt"}) {
        if (std::ranges::any_of(record.postures, [&](const ThreadKind& kind) {
                return kind.posture.own && !has(kind.posture.own->namespaces, name);
            })) {
            shared.push_back(name);
        }
    }
    return shared;
}

std::string audit_word(const Cell& cell) {
    if (cell.applied == Applied::unknown) {
        return cell.label == Label::skipped ? "n/a" : "unknown";
    }
    return std::array{"on", "some", "off"}.at(static_cast<std::size_t>(cell.applied));
}

std::string audit_row(const std::string& name, std::size_t width, const Strings& words) {
    // A name is never cut, since it is what the owner must look for.
    std::string line = name.size() > width ? name + "\n" + fitted("", width) : fitted(name, width);
    for (std::size_t i = 0; i < words.size(); ++i) {
        line += " " + fitted(words[i], std::max<std::size_t>(audit_headings.at(i).size(), 7));
    }
    return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

std::string host_audit(const HostRecord& host, const Results& results) {
    std::map<std::string, Strings> words;
    for (const Cell& cell : results.cells) {
        if (cell.host == host.name && cell.layer.copy == 1 && cell.layer.id != LayerId::settings) {
            words[cell.engine].push_back(audit_word(cell));
        }
    }
    constexpr std::size_t widest = 42;
    std::size_t width = 7;
    for (const EngineRecord& record : host.engines) {
        width = std::clamp(record.name.size(), width, widest);
    }
    const std::size_t count = host.engines.size();
    // Only a search of the whole host says which engine runs what it finds.
    const bool of_unit =
        count > 0 && host.engines[0].running && host.engines[0].running->engine.empty();
    std::string text =
        printable(fmt::format("{} {}{} on {}\n", count, of_unit ? "process" : "sandbox",
                              count == 1 ? "" : "es", host.name));
    text += count == 0 ? "" : audit_row("", width, audit_headings);
    for (const EngineRecord& record : host.engines) {
        words[record.name].resize(audit_headings.size());
        text += audit_row(printable(record.name), width, words[record.name]);
        if (const Strings shared = shared_namespaces(record); !shared.empty()) {
            text += wrapped("  ! shares the host's namespaces: ", join(shared, ", "));
        }
        if (record.running && !record.running->privileged_mounts.empty()) {
            text +=
                wrapped("  ! mounts the host's ", join(record.running->privileged_mounts, ", "));
        }
    }
    return text;
}

} // namespace

std::optional<std::string> overall_verdict_text(const Results& results) {
    if (is_judged_audit(results)) {
        return audit_verdict_text(results);
    }
    const std::vector<Results> checks = checks_in(results);
    for (const Grade verdict : {Grade::failed, Grade::incomplete}) {
        if (const auto worst = std::ranges::find(
                checks, verdict, [](const Results& each) { return grade_of(each); });
            worst != checks.end()) {
            return check_verdict_text(*worst);
        }
    }
    if (!results.fallbacks.empty()) {
        return fallbacks_verdict_text(results);
    }
    Results all;
    for (const Results& check : checks) {
        join_results(all, check);
    }
    return checks.empty() ? std::nullopt : std::optional(check_verdict_text(all));
}

std::vector<Table> verdict_tables(const Results& results) {
    Table checks{"The check on each host"};
    if (results.hosts.size() > 1) {
        for (const Results& check : checks_in(results)) {
            checks.notes.push_back(check.hosts.front().name + ": " + check_verdict_text(check));
        }
    }
    Table worse{"Changes for the worse"};
    for (const Change& each : results.regressions) {
        worse.notes.push_back(fmt::format(
            "{}{}: {}", each.engine, each.layer ? " under " + each.layer->name() : "", each.text));
    }
    std::vector<Table> tables{checks, worse};
    std::erase_if(tables, [](const Table& table) { return table.notes.empty(); });
    return tables;
}

std::string verdicts_view(const Results& results) {
    std::string text = fallbacks_view(results);
    for (const Table& table : verdict_tables(results)) {
        text += "\n" + table.title + "\n";
        for (const std::string& note : table.notes) {
            text += wrapped("  ", note);
        }
    }
    const auto verdict = overall_verdict_text(results);
    const Grade grade = grade_of(results);
    const std::vector<Results> checks = checks_in(results);
    // The last line gives the exit code, which a run beside the checks may decide.
    const bool verdict_gives_grade =
        is_judged_audit(results) ||
        (checks.empty() &&
         std::ranges::any_of(results.fallbacks,
                             [&](const Fallback& each) { return grade_of(each) == grade; })) ||
        std::ranges::any_of(checks, [&](const Results& each) { return grade_of(each) == grade; });
    text += verdict ? "\n" + *verdict + "\n" : "";
    if (grade == Grade::passed || verdict_gives_grade) {
        return text;
    }
    return text + (grade == Grade::failed
                       ? "\nFAILED: a stack fails, or a gate has found a change for the worse.\n"
                       : "\nINCONCLUSIVE: some evidence is missing.\n");
}

std::string audit_view(const Results& results) {
    std::string text;
    for (const HostRecord& host : results.hosts) {
        text += host_audit(host, results) + "\n";
    }
    return results.cells.empty()
               ? text
               : text + wrapped("", "A layer is on if every thread has more of it than PID 1, and "
                                    "n/a if the host lacks it. caps is cap-drop, nnp is "
                                    "no-new-privs, and pids is pids-max.");
}

std::string audit_policy_view(const Results& results) {
    Strings gaps;
    std::map<std::string, Strings> sandboxes_with;
    for (const Cell& cell : results.cells) {
        for (const Trial& trial : cell.trials) {
            if (!holds(trial)) {
                const std::string gap =
                    fmt::format("{} of {} {}: {}",
                                cell.layer == LayerId::settings ? "a setting" : cell.layer.name(),
                                policy_name(trial),
                                trial.outcome == Outcome::not_landed ? "is missing" : "is unknown",
                                trial.detail);
                add_once(gaps, gap);
                add_once(sandboxes_with[gap], cell.engine);
            }
        }
    }
    std::string text;
    for (const std::string& gap : gaps) {
        text += wrapped("  ", join(sandboxes_with[gap], ", ") + ": " + gap);
    }
    return text.empty() ? text : "\nAgainst the policy\n" + text;
}

std::string audit_verdict_text(const Results& results) {
    std::map<Grade, std::set<std::string>> names;
    for (const Cell& cell : results.cells) {
        names[grade_of(results, cell)].insert(cell.engine);
    }
    for (const Change& each : results.regressions) {
        names[Grade::failed].insert(each.engine);
    }
    const Expectation expectation = results.expectation.value_or(Expectation{});
    names[Grade::incomplete].insert(expectation.uncompared.begin(), expectation.uncompared.end());
    std::size_t count = 0;
    for (const HostRecord& host : results.hosts) {
        count += host.engines.size();
    }
    const Grade grade = grade_of(results);
    const std::string named = first_few({names[grade].begin(), names[grade].end()}, 3);
    if (grade == Grade::failed) {
        return fmt::format("FAILED: {} of {}: {}", names[grade].size(), count, named);
    }
    if (grade == Grade::incomplete) {
        return "INCONCLUSIVE: " +
               (count == 0 ? "no sandbox runs here" : "evidence is missing for " + named);
    }
    return fmt::format(
        "PASSED: {0} of {0}{1}", count,
        expectation.gone.empty() ? "" : "; no longer found: " + first_few(expectation.gone, 3));
}

std::string audit_changes_view(const Changes& changes) {
    std::string text;
    for (const Change& change : changes) {
        text += wrapped("  ", change.engine + ": " + change_text(change));
    }
    return text.empty() ? text : "\nAgainst what was expected\n" + text;
}

} // namespace stackrig
