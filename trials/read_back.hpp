#pragma once

#include "trials/baseline.hpp"
#include "trials/exposure/probe_log.hpp"

namespace stackrig {

/// What the engine's threads show of a policy, after a workload that passed.
struct ReadBack {
    Outcome outcome = Outcome::inconclusive;
    std::string detail = {};
    Coverage threads = {};
    std::optional<Proof> proof = {};
    Findings findings = {};
    std::vector<SettingResult> settings = {};
};

/// It says nothing of what the engine has lost.
ReadBack read_back(const Engine& engine, const Placement& placement, const Attempt& attempt,
                   const Baseline& baseline, const ProbePair& probed = {});

/// Fills in a cell's `applied`, and what goes with it.
void note_posture(Cell& cell, const Threads& threads, const Thread& inherited);

} // namespace stackrig
