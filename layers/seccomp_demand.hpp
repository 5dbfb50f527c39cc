#pragma once

#include "layers/filter.hpp"
#include "layers/newer_syscalls.hpp"
#include "layers/thread.hpp"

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
    /// The calls that get through with arguments that are forbidden.
    [[nodiscard]] Strings unchecked_by(const SeenFilters& filters) const;
    /// Why the filters can be taken neither to carry the rule nor to miss it. `nameless` is what
    /// nameless_calls gives.
    [[nodiscard]] Expected<>
    can_judge(const SeenFilters& filters,
              const std::vector<Call>& (*nameless)() = nameless_calls) const;
    /// The calls that the filters let through, if an old libseccomp would explain them all.
    [[nodiscard]] Strings skipped_by(const SeenFilters& filters) const;

private:
    void add_samples(const SeccompProfile& profile, const Filter& filter);
    void leave_out_absent_calls();

    CallSet always_;
    /// Refused calls from either side of each edge that a profile draws in an argument.
    std::set<std::pair<const Call*, Arguments>> samples_;
    /// Whether the kernel lacks every call that the rule forbids. They are then demanded after all,
    /// since nothing else could show the rule.
    bool is_moot_ = false;
    /// Calls to refuse that a newer systemd has put in a group, and whose numbers are not known.
    Strings unnumbered_;
};

/// What a reader must know beyond the posture, if the thread does not carry the rule. It may be
/// empty.
std::string remark_on_filters(const SeccompRule& rule, const Thread& thread);

} // namespace stackrig
