#pragma once

#include "results/results.hpp"

namespace stackrig {

/// A probe whose answer differs between two results. It points into both.
struct ExposureChange {
    std::string engine;
    std::string host;
    bool worse = false;
    /// Both are null if the engine is no longer probed at all.
    const Exposure* before = nullptr;
    const Exposure* after = nullptr;
    /// Whether the answers are those at the engine's defaults, beside which there was a stack.
    bool at_defaults = false;
};

/// It is a change for the worse if a protection has opened or may have, a function has stopped
/// working, or an engine or a whole side of one is left out. Any other answer that has become
/// unknown is only a change.
std::vector<ExposureChange> exposure_changes(const Results& before, const Results& after);

} // namespace stackrig
