#pragma once

#include "results/inferences.hpp"

namespace stackrig {

/// The words for a comparison, which every view shares.
struct ComparisonText {
    explicit ComparisonText(const Comparison& comparison);

    std::string claimed;
    std::string measured;
    std::string standing;
    /// Does the source's own route and policy work?
    std::string theirs;
    /// Does any other?
    std::string ours;
};

std::string qualification_text(const Qualification& qualification);

/// What a reader must know of the claims: their sources, and what may explain a difference.
Strings claim_notes(const std::vector<Comparison>& comparisons);

/// For the terminal. Empty if the results hold no claims.
std::string claims_view(const Results& results);

} // namespace stackrig
