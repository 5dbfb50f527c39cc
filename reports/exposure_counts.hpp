#pragma once

#include "results/results.hpp"

namespace stackrig {

/// How many probes of one kind are open, from one side of an engine.
struct OpenCount {
    std::string what;
    int total = 0;
    int before = 0;
    /// Nothing if there was no stack.
    std::optional<int> after = {};
    /// Those that could not be told at last. They are counted as they were before.
    int unknown = 0;
};

/// The kinds of protection that were probed from that side.
std::vector<OpenCount> open_counts(const EngineRecord& engine, Side side);

/// The sides to show, with their titles. One that is the same as the sandbox's is left out.
std::vector<std::pair<Side, std::string>> sides_of(const EngineRecord& engine);

/// For the terminal: those counts, and by name only what has opened or stopped working.
std::string exposure_summary(const Results& results);

} // namespace stackrig
