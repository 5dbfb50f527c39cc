#pragma once

#include "layers/filter.hpp"

namespace stackrig {

/// What a thread's filters must refuse, if it is to carry a rule.
class Demand {
public:
    /// `held` is the thread's bounding set.
    static Demand of(const SeccompRule& rule, CapabilitySet held);

    /// The calls to refuse whatever their arguments.
    [[nodiscard]] const CallSet& always() const { return always_; }
    [[nodiscard]] bool empty() const { return always_.none() && samples_.empty(); }
    [[nodiscard]] bool is_met_by(const SeenFilters& filters) const;

private:
    void add_samples(const SeccompProfile& profile, const Filter& filter);

    CallSet always_;
    /// Refused calls from either side of each edge that a profile draws in an argument.
    std::set<std::pair<const Call*, Arguments>> samples_;
};

} // namespace stackrig
