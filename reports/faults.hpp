#pragma once

#include "results/results.hpp"

namespace stackrig {

/// One reason why a check or an audit has not passed.
struct CheckFault {
    Outcome outcome = Outcome::inconclusive;
    /// Whether it is a failure. If not, evidence is missing.
    bool fails = false;
    /// As in "seccomp breaks runc".
    std::string what;
    std::string cause;
    /// The lines of the user's files to blame, as FILE:LINE.
    Strings places;
    std::string next_step;
};

/// Those of every check and audit that the results hold. Layers that fail for one cause share a
/// fault.
std::vector<CheckFault> faults_of(const Results& results);

} // namespace stackrig
