#pragma once

#include "results/tightening.hpp"
#include "search/usage.hpp"

namespace stackrig {

/// An earlier result that is to be widened. Its workload is not run again, so the new result must
/// allow all that it does.
class EarlierPolicy {
public:
    /// With no policies there is none, and it constrains nothing.
    explicit EarlierPolicy(std::vector<Policy> policies = {}) : policies_(std::move(policies)) {}

    [[nodiscard]] bool exists() const { return !policies_.empty(); }
    /// Null if it does not have the layer.
    [[nodiscard]] const Policy* of(LayerId layer) const;

    /// Adds the calls that its filter allows.
    void add_calls(Needs& calls) const;
    /// A rule that allows what either does. Nothing if there is none of that layer.
    [[nodiscard]] std::optional<Rule> widen(Rule rule) const;

    /// What `stack` allows and it does not.
    [[nodiscard]] Remarks difference_from(const Stack& stack) const;

private:
    std::vector<Policy> policies_;
};

} // namespace stackrig
