#include "host/gzip.hpp"
#include "policies/import.hpp"
#include "reports/formats.hpp"
#include "reports/stacks.hpp"
#include "results/grading.hpp"
#include "results/json.hpp"
#include "results/merge.hpp"
#include "search/additions.hpp"
#include "tests/support/support.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>

namespace stackrig::test {
namespace {

Results kept_results(const std::string& name) {
    return parse_results(read_unpacked(SOURCE_FOLDER "/study/" + name), name);
}

/// What `stackrig report` prints between two marks.
std::string report_between(const Results& results, const std::string& from, const std::string& to) {
    const std::string report = markdown_view(with_disagreements_apart(results));
    const std::size_t start = report.find(from);
    REQUIRE(start != std::string::npos);
    return trim(report.substr(start, report.find(to, start) - start));
}

/// Whether a cell's layer is on by default, in the words of the README's table.
std::string default_in_readme(const Cell& cell) {
    if (cell.applied == Applied::yes) {
        const bool host_root = has_finding(cell.findings, Finding::Kind::host_root);
        return host_root ? "on, with host root" : "on";
    }
    if (cell.applied == Applied::partial) {
        return "some threads";
    }
    return cell.applied == Applied::no ? "off" : "unknown";
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("the study's page and the README's table are made from its results file") {
        const Results results = kept_results("study.json.gz");
        CHECK(results.claims.size() == 35);
        CHECK_CONTAINS(read_input(SOURCE_FOLDER "/study/study.md"),
                       report_between(results, "## The matrix", "## Measured on"));
        std::map<std::string, std::string> rows;
        for (const Cell& cell : results.cells) {
            rows[cell.engine] += " " + default_in_readme(cell) + " |";
        }
        for (const auto& row : rows) {
            const std::string line = "| " + row.first + " |" + row.second + "\n";
            CHECK_CONTAINS(read_input(SOURCE_FOLDER "/README.md"), line);
        }
        CHECK(results.cells.size() == 35);
        CHECK(with_disagreements_apart(results).cells.size() == 35);
        CHECK(grade_of(results) == Grade::passed);
    }

    TEST_CASE("today's rules give each of the study's cells its label, from either run's trials") {
        const Results results = kept_results("study.json.gz");
        const Results repeat = kept_results("study-repeat.json.gz");
        REQUIRE(results.cells.size() == 35);
        REQUIRE(repeat.cells.size() == 35);
        for (const Cell& again : repeat.cells) {
            INFO(again.engine, " ", again.layer.name());
            const Cell* cell = cell_at(results, again.engine, again.layer);
            REQUIRE(cell != nullptr);
            CHECK(cell->applied == again.applied);
            for (Cell judged : {*cell, again}) {
                judged.effort.reset();
                judged.label = Label::skipped;
                conclude(judged);
                CHECK(judged.effort == cell->effort);
                CHECK(judged.label == cell->label);
            }
            for (const Trial& trial : again.trials) {
                CHECK(std::ranges::any_of(cell->trials, [&](const Trial& each) {
                    return each.route == trial.route && each.policy == trial.policy &&
                           each.outcome == trial.outcome;
                }));
            }
        }
    }

    TEST_CASE("the study's two measurements agree on each total, and on each stack") {
        const auto rows_of = [](const std::string& file) {
            std::set<Strings> rows;
            for (Table& table : stack_tables(kept_results(file))) {
                for (Strings& row : table.rows) {
                    // The times of launches differ by chance.
                    if (table.title == "The tightest stack that works") {
                        row.pop_back();
                    }
                    rows.insert(row);
                }
            }
            return rows;
        };
        const std::set<Strings> rows = rows_of("study.json.gz");
        CHECK(rows.size() == 31);
        // The other run also probed two products in its SELinux boot.
        CHECK(std::ranges::includes(rows_of("study-repeat.json.gz"), rows));
    }

    TEST_CASE("the table of what each engine does without is made from its results file") {
        using enum FallbackAnswer;
        const Results results = kept_results("fallbacks.json.gz");
        const Strings engines = distinct(results.fallbacks, &Fallback::engine);
        CHECK(engines.size() == 11);
        for (const std::string& engine : engines) {
            const auto answered = [&](FallbackAnswer answer) {
                const auto has_answer = [&](const Fallback& each) {
                    return each.engine == engine && each.answer == answer;
                };
                return mapped(filtered(results.fallbacks, has_answer), &Fallback::without);
            };
            std::string row = fmt::format("| {} | {} |", engine, answered(refuses).size());
            for (const FallbackAnswer answer : {unaffected, weakens, inconclusive}) {
                const Strings names = answered(answer);
                row += " " + (names.empty() ? "nothing" : join(names, ", ")) + " |";
            }
            CHECK_CONTAINS(read_input(SOURCE_FOLDER "/docs/privileged.md"), row + "\n");
        }
    }

    TEST_CASE("the table of what each sandbox needs is made from the files that have passed") {
        const std::vector<fs::path> folders = list_directory(SOURCE_FOLDER "/deploy/sandboxes");
        CHECK(folders.size() == 5);
        const auto listed = [](const Strings& names) {
            return replace_all(replace_all(join(names, ", "), "CLONE_NEW", ""), "|", " ");
        };
        for (const fs::path& folder : folders) {
            const std::string name = folder.filename();
            const std::string file = read_input(folder / "compose.yaml");
            const Results results = parse_results(read_unpacked(folder / "results.json.gz"), name);
            CHECK(grade_of(results) == Grade::passed);
            const fs::path seccomp = folder / (name + "-seccomp.json");
            const auto& tried = results.hosts.at(0).policies;
            const PolicyFile own = parse_seccomp_profile({seccomp, read_input(seccomp)});
            CHECK(has(mapped(tried, &PolicyRecord::text), policy_record(own.policies.at(0)).text));
            Additions added;
            added.read(seccomp, folder / (name + ".apparmor"));
            const bool has_profile = !contains(file, "apparmor=unconfined");
            CHECK(has_profile == contains(join(mapped(tried, &PolicyRecord::text), ""),
                                          added.apparmor_profile(name).profile));
            CHECK_CONTAINS(read_input(SOURCE_FOLDER "/docs/privileged.md"),
                           fmt::format("(../deploy/sandboxes/{}) | {} | {} | {} |\n", name,
                                       listed(added.calls()),
                                       has_profile ? listed(added.rules()) : "no profile",
                                       contains(file, "systempaths=unconfined") ? "yes" : "no"));
        }
    }

    TEST_CASE("the page on Docker and Podman is made from its results file") {
        const Results results = kept_results("daemons.json.gz");
        CHECK(results.cells.size() == 28);
        CHECK_CONTAINS(read_input(SOURCE_FOLDER "/study/daemons.md"),
                       report_between(results, "## The matrix", "## Trials"));
    }
}
} // namespace stackrig::test
