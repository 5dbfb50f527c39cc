#pragma once

#include "results/tightening.hpp"
#include "trials/engine_under_test.hpp"
#include "trials/target.hpp"

namespace stackrig {

/// A layer, or one of systemd's settings, that might be added to a stack.
struct Proposal {
    /// The layer's name, or the setting's key.
    std::string name;
    Placement placement;
    /// For the report.
    std::string summary;
};

/// Ways to add one layer or setting, strictest first.
using Proposals = std::vector<Proposal>;

/// The stack that a search has found so far, and what it has left out.
class Draft {
public:
    /// With `keeps_functions`, nothing is added that takes a function of the probe from the
    /// sandbox.
    Draft(EngineUnderTest& target, bool keeps_functions)
        : target_(target), keeps_functions_(keeps_functions) {}

    /// Until `start_again`, a step is held to one start, and is probed only to see that it lands.
    void hurry() { is_hurried_ = true; }
    [[nodiscard]] bool is_hurried() const { return is_hurried_; }
    /// Forgets what it has kept and left out. Each step then meets the whole standard.
    void start_again();
    /// Whether a stack meets the whole standard, as each step of a careful search would have to.
    bool is_sound(const Stack& stack);

    /// All its settings are in one placement, which comes last.
    [[nodiscard]] Stack stack() const;
    [[nodiscard]] bool has(const std::string& name) const;

    /// Keeps the proposal if all that it has still holds with it.
    std::optional<Omission> add(const Proposal& proposal);
    /// Tries the first of each together, and halves a group only if it fails. Then it tries the
    /// others of each that it could not keep.
    void add_in_groups(const std::vector<Proposals>& all);

    /// Says why something was not added, or was not added in some way.
    void note(const std::string& name, const std::string& reason);
    /// Fills in what it has kept and left out.
    void report(Tightening& found) const;

private:
    void add_group(const Proposals& group);
    /// Each names the layer or setting that did not land, or nothing if the stack failed as a
    /// whole.
    std::vector<Omission> objections_to(const Proposals& more);
    std::vector<Omission> objections_to(const Stack& stack, const Proposals& all, bool is_hurried);
    void keep(const Proposal& proposal);
    void refuse(const Proposal& proposal, const Omission& objection);

    EngineUnderTest& target_;
    bool keeps_functions_;
    bool is_hurried_ = false;
    Proposals kept_;
    /// In the order in which they were met.
    Strings names_;
    std::vector<Omission> omitted_;
};

/// Launches the engine that many times with the stack and without it, in turns. A launch that fails
/// is evidence like any other, and counts against the stack's verdict.
Timing time_launches(TrialTarget& target, const Stack& stack, int pairs);

} // namespace stackrig
