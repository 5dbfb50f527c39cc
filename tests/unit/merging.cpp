#include "reports/changes.hpp"
#include "reports/formats.hpp"
#include "reports/terminal.hpp"
#include "reports/verdicts.hpp"
#include "results/changes.hpp"
#include "results/grading.hpp"
#include "results/merge.hpp"
#include "tests/support/support.hpp"

#include <algorithm>

namespace stackrig::test {
namespace {

Results one_cell_on(const std::string& host, Measurement command, Outcome outcome) {
    Results results;
    HostRecord& record = results.hosts.emplace_back();
    record.name = host;
    record.command = command;
    Cell& cell = results.cells.emplace_back();
    cell.engine = "box";
    cell.host = host;
    cell.applied = outcome == Outcome::skipped ? Applied::unknown : Applied::no;
    Trial& trial = cell.trials.emplace_back();
    trial.outcome = outcome;
    trial.detail = "as seen on " + host;
    conclude(cell);
    return results;
}

/// Checks that every view of the merged results gives the verdict, and JUnit the element.
void check_views(const std::vector<Results>& parts, const std::string& verdict,
                 const std::string& element) {
    const Results merged = merge_results(parts);
    const Results apart = with_disagreements_apart(merged);
    CHECK_CONTAINS(split(verdicts_view(merged), "\n").back(), verdict);
    CHECK(markdown_view(apart).starts_with("**" + verdict));
    CHECK_CONTAINS(html_view(apart), "<strong>" + verdict);
    CHECK_CONTAINS(junit_view(apart), element);
}

std::string view_of_changes(const Results& before, const Results& after) {
    return changes_view(before, after, changes_between(before, after));
}

Results runs_on(const Strings& working, const Strings& skipping = {}) {
    std::vector<Results> runs;
    for (const Strings* hosts : {&working, &skipping}) {
        for (const std::string& host : *hosts) {
            runs.push_back(one_cell_on(host, Measurement::run,
                                       hosts == &working ? Outcome::works : Outcome::skipped));
        }
    }
    return merge_results(runs);
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE(
        "a failed check stays failed beside a run that agrees with it, or a check that passed") {
        const Results failed = one_cell_on("a", Measurement::check, Outcome::breaks);
        for (const Results& other : {one_cell_on("a", Measurement::run, Outcome::breaks),
                                     one_cell_on("b", Measurement::check, Outcome::works),
                                     one_cell_on("b", Measurement::check, Outcome::skipped)}) {
            check_views({other, failed}, "The check failed", "<failure");
            check_views({failed, other}, "The check failed", "<failure");
        }
    }

    TEST_CASE("merged checks pass only if each host's did") {
        const Results passed = one_cell_on("a", Measurement::check, Outcome::works);
        check_views({passed, one_cell_on("b", Measurement::check, Outcome::works)},
                    "The check passed", "box on b");
        Results emptied = one_cell_on("b", Measurement::check, Outcome::works);
        emptied.cells.clear();
        for (const Results& other :
             {one_cell_on("a", Measurement::check, Outcome::skipped),
              one_cell_on("b", Measurement::check, Outcome::skipped),
              one_cell_on("b", Measurement::check, Outcome::inconclusive), emptied}) {
            check_views({passed, other}, "The check could not be completed", "<error");
        }
    }

    TEST_CASE("a host that skipped a cell is in every view, beside those that measured it") {
        const Results apart = with_disagreements_apart(runs_on({"a", "b"}, {"c"}));
        CHECK(distinct(apart.cells, &Cell::engine) == Strings{"box", "box on c"});
        for (const std::string& view :
             {matrix_view(apart, {}), markdown_view(apart), html_view(apart), junit_view(apart)}) {
            CHECK_CONTAINS(view, "box on c");
        }
    }

    TEST_CASE("a gate's regressions are in every view of a merge") {
        Results gated = runs_on({"a"});
        gated.regressions = {{.engine = "box", .layer = LayerId::seccomp, .text = "it got worse"}};
        const Results merged = merge_results({runs_on({"b"}), gated});
        for (const std::string& view : {verdicts_view(merged), markdown_view(merged),
                                        html_view(merged), junit_view(merged)}) {
            CHECK_CONTAINS(view, "it got worse");
        }
    }

    TEST_CASE("a diff sees a host that is lost, and lets one worker take another's place") {
        const auto worse = [](const Results& before, const Results& after) {
            return grade_of(changes_between(before, after)) == Grade::failed;
        };
        const Results both = runs_on({"a", "b"});
        CHECK(worse(both, runs_on({"a"}, {"b"})));
        CHECK(worse(both, runs_on({"a", "c"}, {"b"})));
        CHECK(worse(both, runs_on({"a"})));
        CHECK(worse(both, runs_on({"a", "a"})));
        CHECK(worse(both, runs_on({"c"}, {"d"})));
        CHECK_CONTAINS(view_of_changes(both, runs_on({"a"})), "box under seccomp on b");
        CHECK_FALSE(worse(both, runs_on({"b", "a"})));
        CHECK_FALSE(worse(both, runs_on({"c", "d"})));
        CHECK_FALSE(worse(runs_on({"a", "a"}), runs_on({"c"})));
        // A host that is added must measure what the old ones did.
        CHECK_CONTAINS(view_of_changes(runs_on({"a"}), runs_on({"b"}, {"c"})),
                       "no longer measured");
        CHECK(worse(runs_on({"a"}), runs_on({"a"}, {"c"})));
        CHECK(worse(runs_on({"a"}, {"b"}), runs_on({"a"}, {"b", "c"})));
        CHECK_FALSE(worse(runs_on({"a"}, {"b"}), runs_on({"c"}, {"d"})));
    }
}
} // namespace stackrig::test
