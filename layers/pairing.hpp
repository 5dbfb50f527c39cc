#pragma once

#include "layers/comparison.hpp"

#include <functional>

namespace stackrig {

/// What both lists have.
Differences in_both(const Differences& one, const Differences& other);
/// What the first list has, and the second does not.
Differences without(Differences one, const Differences& other);
/// Adds what `all` lacks of `more`.
void add_all(Differences& all, const Differences& more);
Differences losses_in(const Differences& differences);

struct ThreadComparison {
    Differences differences;
    /// Engine threads that one side alone has, as "PROGRAM" or "PROGRAM/NAME".
    Strings unpaired;
};

/// Changes a posture of the side before, so that it is fair to hold the one after against it.
using Allowance = std::function<void(Posture& before, const Posture& after)>;

/// Pairs threads by role, program and name, and compares each pair. A difference counts only if it
/// holds against every launch of `before`.
ThreadComparison compare_threads(const std::vector<ThreadKinds>& before, const ThreadKinds& after,
                                 const Allowance& allowance = {});

} // namespace stackrig
