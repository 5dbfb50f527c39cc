#include "results/inferences.hpp"

#include <algorithm>

namespace stackrig {
namespace {

Standing standing_of(const Inference& claim, const Cell* cell) {
    if (cell == nullptr || cell->was_skipped() || cell->label == Label::inconclusive) {
        return Standing::unmeasured;
    }
    if (!cell->engine_only.empty()) {
        return Standing::engine_only;
    }
    if (claim.label == Label::skipped) {
        return Standing::first_measured;
    }
    return claim.label == cell->label ? Standing::confirmed : Standing::overturned;
}

bool is_claimed_version(const Results& results, const Inference& claim) {
    for (const HostRecord& host : results.hosts) {
        const auto engine = std::ranges::find(host.engines, claim.engine, &EngineRecord::name);
        if (engine != host.engines.end() && !contains(engine->version, claim.version)) {
            return false;
        }
    }
    return true;
}

void find_answers(Comparison& comparison) {
    const Inference& claim = *comparison.claim;
    for (const Trial& trial : comparison.cell->trials) {
        const bool proposed = has(trial.policy_files, claim.policy_file);
        if (proposed && trial.route == claim.route && comparison.theirs == nullptr) {
            comparison.theirs = &trial;
        }
        if (trial.outcome == Outcome::works && trial.policy_files != Strings{claim.policy_file} &&
            (comparison.ours == nullptr || trial.rung < comparison.ours->rung)) {
            comparison.ours = &trial;
        }
    }
}

} // namespace

template <>
const Strings& words_for<Standing>() {
    static const Strings words{"confirmed", "overturned", "first measured", "engine-only",
                               "unmeasured"};
    return words;
}

void attach_claims(Results& results, const std::vector<Inference>& claims) {
    for (const Inference& claim : claims) {
        if (std::ranges::count(results.cells, claim.engine, &Cell::engine) == 0) {
            continue;
        }
        results.claims.push_back(claim);
        for (Cell& cell : results.cells) {
            if (cell.engine == claim.engine && cell.layer == claim.layer &&
                cell.label == Label::skipped && claim.label != Label::skipped) {
                cell.label = claim.label;
                cell.evidence = Basis::inferred;
                cell.notes.push_back("inferred by " + claim.source);
            }
        }
    }
}

std::vector<Comparison> compare_claims(const Results& results) {
    std::vector<Comparison> comparisons;
    for (const Inference& claim : results.claims) {
        Comparison& each = comparisons.emplace_back();
        each.claim = &claim;
        each.cell = cell_at(results, claim.engine, claim.layer);
        each.standing = standing_of(claim, each.cell);
        if (each.standing == Standing::unmeasured) {
            continue;
        }
        find_answers(each);
        if (claim.label != Label::skipped && claim.label != each.cell->label) {
            each.by_definition = !claim.definition.empty();
            each.by_version = !is_claimed_version(results, claim);
        }
    }
    return comparisons;
}

Qualification qualify(const std::vector<Comparison>& comparisons, const std::string& engine) {
    Qualification result;
    bool whole = true;
    int count = 0;
    for (const Comparison& each : comparisons) {
        if (each.claim->engine != engine) {
            continue;
        }
        result.claimed += each.claim->label == Label::not_exposed ? 1 : 0;
        if (each.standing == Standing::unmeasured || each.standing == Standing::engine_only) {
            whole = false;
        } else if (each.cell->label == Label::not_exposed ||
                   each.cell->label == Label::engine_blocks) {
            ++count;
        }
    }
    result.out_of_reach = whole ? std::optional(count) : std::nullopt;
    return result;
}

std::string grade_for(int count) {
    const Strings grades{"qualifies", "qualifies with a caveat", "undefined", "fails"};
    return grades.at(static_cast<std::size_t>(std::min(count, 3)));
}

} // namespace stackrig
