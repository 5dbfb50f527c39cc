#pragma once

#include "reports/tables.hpp"
#include "results/results.hpp"

namespace stackrig {

/// For each engine that was probed: what its stack has closed, what is still open, and what no
/// longer works.
std::string exposure_view(const Results& results);
std::vector<Table> exposure_tables(const Results& results);

/// The syscalls and capabilities that a stack has taken from an engine's threads, in short.
std::string closed_by_posture_text(const ThreadKinds& before, const ThreadKinds& after);

/// How many probes of one kind are open, from one side of an engine.
struct OpenCount {
    std::string what;
    int total = 0;
    int before = 0;
    /// Nothing if there was no stack.
    std::optional<int> after = {};
    /// Those that could not be told at last.
    int unknown = 0;
};

/// The kinds of protection that were probed from that side.
std::vector<OpenCount> open_counts(const EngineRecord& engine, Side side);

/// The sides to show, with their titles. One that is the same as the sandbox's is left out.
std::vector<std::pair<Side, std::string>> sides_of(const EngineRecord& engine);

/// For the terminal: those counts, and by name only what has opened or stopped working.
std::string exposure_summary(const Results& results);

} // namespace stackrig
