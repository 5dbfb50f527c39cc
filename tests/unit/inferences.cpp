#include "matrices/matrix_file.hpp"
#include "reports/formats.hpp"
#include "reports/tables.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

Cell labelled(LayerId layer, Label label) {
    Cell cell;
    cell.engine = "box";
    cell.layer = layer;
    cell.label = label;
    return cell;
}

Trial tried(const std::string& route, const std::string& file, Outcome outcome) {
    Trial trial;
    trial.route = route;
    trial.policy = "of " + file;
    trial.policy_files = {file};
    trial.outcome = outcome;
    return trial;
}

Results claimed(const std::vector<Cell>& cells) {
    Results results{.hosts = {HostRecord{}}, .cells = cells};
    results.hosts[0].engines.emplace_back().name = "box";
    results.hosts[0].engines[0].version = "box 2";
    attach_claims(results, {{"box", LayerId::seccomp, Label::not_exposed, "a paper", "flags",
                             "theirs", "box 1"},
                            {"box", LayerId::user_ns, Label::stack_redeploy, "a paper"},
                            {"other", LayerId::seccomp, Label::pass, "a paper"}});
    return results;
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a claim gets two answers, and changes no measured cell") {
        Cell cell = labelled(LayerId::seccomp, Label::stack_redeploy);
        cell.trials = {tried("flags", "theirs", Outcome::not_landed),
                       tried("unit", "theirs", Outcome::works),
                       tried("unit", "ours", Outcome::works)};
        const Results results = claimed({cell, labelled(LayerId::user_ns, Label::engine_blocks)});
        CHECK(results.cells[0].label == Label::stack_redeploy);
        const auto comparisons = compare_claims(results);
        REQUIRE(comparisons.size() == 2);
        const ComparisonText text(comparisons[0]);
        CHECK(text.standing == "overturned (other version)");
        CHECK(text.theirs == "not-landed: of theirs on flags");
        CHECK(text.ours == "works: of ours on unit");
        CHECK(qualification_text(qualify(comparisons, "box")) ==
              "claimed: 1 not-exposed, qualifies with a caveat; measured: 1 out of reach, "
              "qualifies with a caveat");
    }

    TEST_CASE("an engine-only, inconclusive or missing cell settles no claim, and gives no count") {
        Cell alone = labelled(LayerId::seccomp, Label::not_exposed);
        alone.engine_only = "no server";
        const Cell fine = labelled(LayerId::user_ns, Label::stack_redeploy);
        for (const auto& [cells, standing] :
             {std::pair{std::vector{alone, fine}, Standing::engine_only},
              {{labelled(LayerId::seccomp, Label::inconclusive), fine}, Standing::unmeasured},
              {{labelled(LayerId::seccomp, Label::skipped), fine}, Standing::unmeasured},
              {{fine}, Standing::unmeasured}}) {
            const Results results = claimed(cells);
            const auto comparisons = compare_claims(results);
            CHECK(comparisons.at(0).standing == standing);
            CHECK(comparisons.at(1).standing == Standing::confirmed);
            CHECK_FALSE(qualify(comparisons, "box").out_of_reach.has_value());
        }
    }

    TEST_CASE("the shipped study holds the 35 cells that it published") {
        std::map<std::string, int> counts;
        for (const Inference& claim : matrix_claims("study")) {
            ++counts[word_for(claim.label)];
        }
        CHECK(counts ==
              std::map<std::string, int>{
                  {"pass", 8}, {"stack-redeploy", 16}, {"not-exposed", 6}, {"skipped", 5}});
    }

    TEST_CASE("a name stays text in Markdown") {
        Cell cell = labelled(LayerId::seccomp, Label::skipped);
        cell.engine = "<b>|*x*\n\033[0m";
        CHECK_CONTAINS(markdown_view({.hosts = {}, .cells = {cell}}),
                       R"(| \<b\>\|\*x\* \\x1b\[0m | not measured |)");
    }
}
} // namespace stackrig::test
