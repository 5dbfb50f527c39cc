#pragma once

#include "trials/engine_under_test.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// A search has used up its time.
struct OutOfTime : std::exception {};

/// How far learning has come.
class LearningRounds {
public:
    /// A round that lost audit records is not quiet, since its news may have been among them.
    void add(int launches, bool news, bool lost_records);

    /// Whether several launches in a row have been seen whole, and showed nothing new.
    [[nodiscard]] bool settled() const;
    [[nodiscard]] std::string text() const;

private:
    int launches_ = 0;
    int quiet_launches_ = 0;
    /// Whether the last round that was not quiet lost records.
    bool lost_records_ = false;
};

/// The claims that a rerun must meet, beside starting and leaving no process dead.
using Goal = std::vector<Claim>;

/// The goal for a stack that is to be deployed.
inline Goal goal_of(const TrialOptions& options) {
    return options.allow_weaker ? Goal{Claim::no_refusals}
                                : Goal{Claim::no_refusals, Claim::posture};
}

/// Reruns a stack with other rules in one of its places.
class Variation {
public:
    Variation(EngineUnderTest& target, Stack stack, std::size_t place,
              Goal goal = {Claim::no_refusals}, Deadline deadline = Deadline::max())
        : target_(target), stack_(std::move(stack)), place_(place), goal_(std::move(goal)),
          deadline_(deadline) {}

    /// A new launch. Like the next three, it throws OutOfTime after the deadline.
    Attempt attempt(const Rule& rule, bool restarts = true);

    /// A rule that has been tried takes no launch.
    bool passes(const Rule& rule) { return meets_goal(rule, true); }

    /// With no restart.
    bool passes_once(const Rule& rule) { return meets_goal(rule, false); }

    /// What was newly refused under the rule that was last asked about.
    [[nodiscard]] const Impairments& refused() const { return refused_; }

    /// Whether it passes, and the code inside can still do all that the probe tries.
    bool keeps_functions(const Rule& rule);
    [[nodiscard]] const Attempt& last() const { return last_; }

    /// Repeats `round`, which reruns the engine and says whether that showed anything new, until
    /// several launches in a row have not.
    LearningRounds learn(const std::function<bool()>& round);

    /// Throws OutOfTime unless this much is left.
    void require_time(Milliseconds time) const;
    /// The audit records of a rerun.
    Strings audited(const Rule& rule);
    /// Says so in a cause that rests on a rerun which lost records, and that no rerun has proven.
    void note_lost_records(Cause& cause) const;

    /// The syscalls that the rule forbids and the engine makes, in any thread or child, as the
    /// kernel logs them in a run that refuses none.
    Syscalls logged_calls(SeccompRule rule);

private:
    void put(const Rule& rule);
    bool meets_goal(const Rule& rule, bool restarts);

    EngineUnderTest& target_;
    Stack stack_;
    std::size_t place_;
    Goal goal_;
    Deadline deadline_;
    Capture::Channel output_ = Capture::Channel::pipe;
    int lossy_reruns_ = 0;
    Attempt last_;
    Impairments refused_;
};

/// The functions that the code inside had, and is not seen to have under the stack.
Strings functions_lost(TrialTarget& target, const Stack& stack);

/// Those of the calls that the rule forbids which the records show to have been logged.
Syscalls calls_logged_in(const Strings& records, const SeccompRule& rule);

/// The rule, but no longer forbidding the named syscalls or capabilities.
SeccompRule allowing(SeccompRule rule, const Strings& calls);
CapDropRule allowing(CapDropRule rule, const Strings& capabilities);

/// How a cause says that the engine needs the setting gone.
std::string lifting_of(const OtherSetting& setting);
SettingsRule allowing(SettingsRule rule, const Strings& liftings);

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
