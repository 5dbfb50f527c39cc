#pragma once

#include "results/results.hpp"

namespace stackrig {

struct Change {
    std::string engine;
    std::string layer;
    std::string text;
    bool worse = false;
};

/// What differs in `applied`, thread coverage, `effort`, and each route and policy's outcome. A
/// label is not enough: a milder policy can keep it while a stricter one stops working.
std::vector<Change> changes_between(const Results& before, const Results& after);

/// What differs around the cells: hosts, engines, policies and the workload.
Strings circumstances_between(const Results& before, const Results& after);

/// Lists the changes for the worse in `results.regressions`.
void hold_against(Results& results, const Results& expected);

} // namespace stackrig
