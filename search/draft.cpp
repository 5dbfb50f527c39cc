#include "search/draft.hpp"

#include "results/verdict.hpp"
#include "runners/placement.hpp"
#include "trials/exposure/probing.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

Stack stack_of(const Proposals& proposals) {
    Stack stack;
    std::optional<Placement> settings;
    for (const Proposal& proposal : proposals) {
        const auto* more = std::get_if<SettingsRule>(&proposal.placement.policy.rule);
        if (more == nullptr) {
            stack.push_back(proposal.placement);
        } else if (settings) {
            append(std::get<SettingsRule>(settings->policy.rule).settings, more->settings);
        } else {
            settings = proposal.placement;
        }
    }
    if (settings) {
        stack.push_back(*settings);
    }
    return stack;
}

/// The name of the proposal that has a line with this key.
std::string proposer_of(const std::string& key, const Proposals& proposals) {
    const auto found = std::ranges::find_if(proposals, [&](const Proposal& proposal) {
        const auto* rule = std::get_if<SettingsRule>(&proposal.placement.policy.rule);
        return rule != nullptr && std::ranges::count(rule->settings, key, &OtherSetting::key) > 0;
    });
    return found == proposals.end() ? "" : found->name;
}

} // namespace

Stack Draft::stack() const {
    return stack_of(kept_);
}

bool Draft::has(const std::string& name) const {
    return std::ranges::count(kept_, name, &Proposal::name) > 0;
}

std::vector<Objection> Draft::objections_to(const Proposals& more) {
    Proposals all = kept_;
    append(all, more);
    const Stack stack = stack_of(all);
    // Confirming a break would cost a service several restarts, and a mistake here only leaves
    // something out.
    const bool restarts =
        std::ranges::any_of(stack, [](const Placement& each) { return each.route.host_wide(); });
    const std::vector<Trial> trials =
        restarts ? try_once({&target_, stack}) : run_trials({{&target_, stack}}).front();
    const Trial& first = trials.front();
    if (first.launches.empty() || !first.launches.back().passed ||
        (!first.losses.empty() && !first.losses_allowed)) {
        const auto weakens = std::ranges::find(trials, Outcome::weakens, &Trial::outcome);
        const Trial& worst = weakens == trials.end() ? first : *weakens;
        return {{"", worst.outcome, worst.detail}};
    }
    std::vector<Objection> objections;
    for (std::size_t place = stack.size(); place-- > 0;) {
        const Trial& trial = trials[place];
        const std::size_t before = objections.size();
        for (const SettingResult& each : trial.settings) {
            if (each.outcome != Outcome::works && each.outcome != Outcome::already) {
                objections.push_back({proposer_of(each.key, all), each.outcome, each.detail});
            }
        }
        if (!holds(trial) && objections.size() == before) {
            objections.push_back(
                {name_of(stack[place].policy.layer()), trial.outcome, trial.detail});
        }
    }
    if (objections.empty() && keeps_functions_) {
        const Strings lost =
            functions_lost({probe_baseline(target_, stack, target_.launcher_for(stack)),
                            target_.probes().stacks[layers_in(stack)]});
        if (!lost.empty()) {
            objections.push_back({"", Outcome::breaks, "the code inside loses " + first_few(lost)});
        }
    }
    return objections;
}

std::optional<Objection> Draft::add(const Proposal& proposal) {
    const std::vector<Objection> objections = objections_to({proposal});
    if (objections.empty()) {
        keep(proposal);
        return std::nullopt;
    }
    refuse(proposal, objections.front());
    return objections.front();
}

void Draft::add_group(const Proposals& group) {
    if (group.size() <= 1) {
        std::ranges::for_each(group, [&](const Proposal& only) { add(only); });
        return;
    }
    const std::vector<Objection> objections = objections_to(group);
    // The read-back names what did not land, and the rest has passed.
    if (std::ranges::all_of(objections, [&](const Objection& each) {
            return std::ranges::count(group, each.name, &Proposal::name) > 0;
        })) {
        for (const Proposal& proposal : group) {
            const auto own = std::ranges::find(objections, proposal.name, &Objection::name);
            if (own == objections.end()) {
                keep(proposal);
            } else {
                refuse(proposal, *own);
            }
        }
        return;
    }
    const auto middle = group.begin() + static_cast<std::ptrdiff_t>(group.size() / 2);
    add_group({group.begin(), middle});
    add_group({middle, group.end()});
}

void Draft::add_in_groups(const std::vector<Proposals>& all) {
    Proposals firsts;
    for (const Proposals& each : all) {
        if (!each.empty()) {
            add_once(names_, each.front().name);
            firsts.push_back(each.front());
        }
    }
    // Each new path would otherwise have the engine probed again with no stack.
    if (const Stack whole = stack_of(firsts); !whole.empty()) {
        probe_baseline(target_, whole, target_.launcher_for(whole));
    }
    add_group(firsts);
    for (const Proposals& each : all) {
        for (std::size_t next = 1; next < each.size() && !has(each.front().name); ++next) {
            add(each[next]);
        }
    }
}

void Draft::keep(const Proposal& proposal) {
    add_once(names_, proposal.name);
    kept_.push_back(proposal);
}

void Draft::refuse(const Proposal& proposal, const Objection& objection) {
    constexpr std::size_t longest = 160;
    const Placement& placement = proposal.placement;
    const bool is_own = objection.name.empty() || objection.name == proposal.name;
    note(proposal.name,
         fmt::format("'{}' on {}: {}{} ({})",
                     placement.policy.layer() == LayerId::settings ? proposal.summary
                                                                   : placement.policy.name,
                     placement.route.name, is_own ? "" : objection.name + " is then ",
                     word_for(objection.outcome), last_words(objection.detail, longest)));
}

void Draft::note(const std::string& name, const std::string& reason) {
    add_once(names_, name);
    add_once(reasons_[name], reason);
}

std::vector<Row> Draft::rows() const {
    std::vector<Row> rows;
    for (const std::string& name : names_) {
        Strings reasons = reasons_.contains(name) ? reasons_.at(name) : Strings{};
        if (const auto kept = std::ranges::find(kept_, name, &Proposal::name);
            kept != kept_.end()) {
            rows.push_back({name, kept->placement.route.name, kept->summary});
        } else {
            rows.push_back({name, "left out", reasons.at(0)});
            reasons.erase(reasons.begin());
        }
        for (const std::string& reason : reasons) {
            rows.push_back({"", "", reason});
        }
    }
    return rows;
}

} // namespace stackrig
