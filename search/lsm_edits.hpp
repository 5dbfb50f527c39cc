#pragma once

#include "search/variation.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// The text of a file that holds one profile, from which copies with other rules can be made.
class ProfileText {
public:
    explicit ProfileText(const AppArmorRule& rule);

    [[nodiscard]] bool can_vary() const;
    /// "no RULE" for each deny rule.
    [[nodiscard]] Strings liftings() const;
    /// Each change is a rule to add, or one of the liftings. The same changes give the same name,
    /// so that two runs show the same label.
    [[nodiscard]] AppArmorRule copy(const Strings& changes, bool complain) const;

private:
    std::string name_;
    std::string probe_;
    Strings lines_;
};

/// A module that changes what a domain may do, until it is withdrawn. Each change takes the place
/// of the last.
class DomainAmendment {
public:
    DomainAmendment(Rig& rig, const SELinuxRule& rule);

    void make_permissive() const;
    void allow(const Strings& denials) const;
    void withdraw() const;

private:
    void set(const Strings& statements) const;

    Rig& rig_;
    std::string domain_;
    std::string name_;
    Journal::Entry entry_;
};

// Each takes suspects from the audit stream. It proves them only if the rig has the policy's text,
// since a policy of the host's own is never changed. Each throws OutOfTime.

void blame_profile(const AppArmorRule& rule, Rig& rig, Variation& variation, Cause& cause);
void blame_domain(const SELinuxRule& rule, Rig& rig, Variation& variation, Cause& cause);

} // namespace stackrig
