#pragma once

#include "results/results.hpp"

namespace stackrig {

/// One difference between two results. It points into both.
struct Change {
    enum class Kind {
        no_longer_measured,
        newly_measured,
        applied,
        bare_threads,
        engine_only,
        effort,
        /// Either trial may be missing.
        outcome,
        cause,
        /// At the engine's defaults, or else under the trials.
        posture,
        unpaired_threads,
        /// The layer has come into the stack that works as a whole, or has gone from it.
        stacked,
        stack_posture,
    };

    Kind kind;
    bool worse;
    /// One of these is null if the cell is on one side alone.
    const Cell* before;
    const Cell* after;
    const Trial* trial_before = nullptr;
    const Trial* trial_after = nullptr;
    Difference difference = {};
    Strings threads = {};

    [[nodiscard]] const Cell& cell() const { return before == nullptr ? *after : *before; }
};

/// What differs in the engines' postures, and in each cell's `applied`, thread coverage, `effort`
/// and trials. A label is not enough: it can stay while an engine gains capabilities, or a strict
/// policy stops working.
std::vector<Change> changes_between(const Results& before, const Results& after);

/// The engines whose postures one side lacks, as results of the first release do.
Strings engines_without_postures(const Results& before, const Results& after);

/// The engines with filters that were only counted, so that their syscalls cannot be compared.
Strings engines_with_unread_filters(const Results& results);

} // namespace stackrig
