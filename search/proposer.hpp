#pragma once

#include "host/systemd.hpp"
#include "search/draft.hpp"
#include "search/earlier_policy.hpp"
#include "search/tightest.hpp"

namespace stackrig {

/// What kind of rules a search is to write.
struct SearchOptions {
    /// Whether they allow only what was seen, and need not outlast the day.
    bool exact = false;
    /// How many sandboxes share a pids limit.
    int sandboxes = 1;
    EarlierPolicy earlier{};
};

/// Whether the engine runs other people's code, so that no workload shows all that it will do.
bool runs_any_code(const Engine& engine);

/// A pids limit with headroom, and how it was sized.
std::pair<std::uint64_t, std::string> task_limit_for(std::uint64_t peak, bool on_any_machine);

/// Turns what an engine does into layers and settings to try on it. It tells the draft why it has
/// none for one.
class Proposer {
public:
    /// No stack may be in force yet.
    Proposer(EngineUnderTest& target, const SearchOptions& brief, Draft& draft);

    /// Learns for all these places at once. Otherwise each is learned when it is asked for.
    void learn_together(const Stack& places);

    /// For one layer on one route: a learned rule, and then those of `candidates`.
    Proposals for_layer(const std::vector<Placement>& candidates);
    /// For the route and runner of `place`.
    std::vector<Proposals> settings_on(const Placement& place);

private:
    /// Nothing if the layer's rules are not learned.
    std::optional<Learned> learn(const Placement& place);
    const Usage& usage_for(const Placement& place);
    Learned filter(const Placement& place);
    Learned profile(const Placement& place);
    Learned domain(const Placement& place);
    Learned capabilities(const Placement& place);
    Learned task_limit(const Placement& place);

    [[nodiscard]] Stack with(const Placement& place) const;
    /// Why the layer is not even tried.
    Expected<> is_worth_trying(const Placement& place);
    [[nodiscard]] bool may_fall_back_on(const Placement& placement) const;
    /// Every thread of the engine with no stack.
    Threads bare_threads();

    [[nodiscard]] Strings own_directories() const;
    /// For files and labels.
    [[nodiscard]] std::string short_name() const;

    EngineUnderTest& target_;
    const SearchOptions& brief_;
    Draft& draft_;
    /// A service's own settings.
    UnitProperties unit_;
    Usage usage_;
    bool learned_together_ = false;
};

} // namespace stackrig
