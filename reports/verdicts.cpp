#include "reports/verdicts.hpp"

#include "reports/audit.hpp"
#include "reports/listing.hpp"
#include "reports/phrases.hpp"
#include "results/grading.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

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
    std::string text;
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
    const bool is_told =
        is_judged_audit(results) ||
        std::ranges::any_of(checks, [&](const Results& each) { return grade_of(each) == grade; });
    text += verdict ? "\n" + *verdict + "\n" : "";
    if (grade == Grade::passed || is_told) {
        return text;
    }
    return text + (grade == Grade::failed
                       ? "\nFAILED: a stack fails, or a gate has found a change for the worse.\n"
                       : "\nINCONCLUSIVE: some evidence is missing.\n");
}

} // namespace stackrig
