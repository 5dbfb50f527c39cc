#pragma once

#include "results/results.hpp"

namespace stackrig {

/// Sets claims beside finished results. Those for engines that were not asked for are left out. A
/// cell that was skipped whole takes its claim's label, as `inferred`, and keeps its reason.
void attach_claims(Results& results, const std::vector<Inference>& claims);

enum class Standing {
    confirmed,
    overturned,
    /// The source left the cell open.
    first_measured,
    /// It was measured without the product, which settles nothing about the product.
    engine_only,
    unmeasured,
};

template <>
const Strings& words_for<Standing>();

/// A claim, and what the trials say to it.
struct Comparison {
    const Inference* claim = nullptr;
    /// Null if the run left the cell out.
    const Cell* cell = nullptr;
    Standing standing = Standing::unmeasured;
    /// The trial of the source's own route and policy.
    const Trial* theirs = nullptr;
    /// The lowest rung's trial that works with a policy of any other file.
    const Trial* ours = nullptr;
    /// Where the labels differ: whether a definition or a version may be why.
    bool by_definition = false;
    bool by_version = false;
};

std::vector<Comparison> compare_claims(const Results& results);

struct Qualification {
    /// The source's count of `not-exposed` cells.
    int claimed = 0;
    /// The cells that are `not-exposed` or `engine-blocks`. Nothing unless every claim about the
    /// product was measured on the product.
    std::optional<int> out_of_reach;
};

Qualification qualify(const std::vector<Comparison>& comparisons, const std::string& engine);

/// The study's grade for a count of cells that are out of reach.
std::string grade_for(int count);

} // namespace stackrig
