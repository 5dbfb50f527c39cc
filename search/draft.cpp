#include "search/draft.hpp"

#include "host/progress.hpp"
#include "layers/capabilities.hpp"
#include "layers/syscalls.hpp"
#include "results/grading.hpp"
#include "runners/placement.hpp"
#include "search/variation.hpp"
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

/// As in "9.6". Empty if systemd-analyze does not say.
std::string exposure_score(const std::string& unit) {
    const std::string text = run({{"systemd-analyze", "security", "--no-pager", "--", unit}}).out;
    const auto name = text.rfind(unit + ": ");
    const Strings words = split(name == std::string::npos ? "" : text.substr(name));
    return words.size() < 2 ? "" : words[1];
}

void add_sample(const Attempt& attempt, bool is_service, Samples& samples) {
    const std::int64_t rest = attempt.milliseconds - attempt.start_up_milliseconds;
    samples.whole.push_back(attempt.milliseconds);
    // A service starts when its drop-in comes or goes, before the launch's own clock does.
    samples.start_up.push_back(is_service ? attempt.with_restarts.count() - rest
                                          : attempt.start_up_milliseconds);
    samples.rest.push_back(rest);
    const Threads threads = attempt.settled_threads();
    // A filter that could not be read must not count as one that allows everything.
    const bool filters_read = std::ranges::all_of(threads, [](const Thread& thread) {
        return thread.seccomp.filters == 0 || thread.filters;
    });
    for (const Thread& thread : threads) {
        if (filters_read) {
            const CallSet open = ~refused_by_any(thread.filters.value_or(SeenFilters{}));
            samples.syscalls = std::max(samples.syscalls.value_or(0), names_in(open).size());
        }
        samples.capabilities = std::max(samples.capabilities.value_or(0),
                                        capability_numbers(thread.capabilities.reachable()).size());
    }
}

} // namespace

Stack Draft::stack() const {
    return stack_of(kept_);
}

bool Draft::has(const std::string& name) const {
    return std::ranges::count(kept_, name, &Proposal::name) > 0;
}

std::vector<Omission> Draft::objections_to(const Proposals& more) {
    Proposals all = kept_;
    append(all, more);
    return objections_to(stack_of(all), all, is_hurried_);
}

bool Draft::is_sound(const Stack& stack) {
    return objections_to(stack, kept_, false).empty();
}

void Draft::start_again() {
    is_hurried_ = false;
    kept_.clear();
    names_.clear();
    omitted_.clear();
}

std::vector<Omission> Draft::objections_to(const Stack& stack, const Proposals& all,
                                           bool is_hurried) {
    // Confirming a break would cost a service several restarts, and a mistake here only leaves
    // something out.
    const bool restarts =
        std::ranges::any_of(stack, [](const Placement& each) { return each.route.host_wide(); });
    Standard standard = target_.standard();
    standard.confirm = restarts ? Standard::Confirm::losses : standard.confirm;
    standard.blames = false;
    std::erase_if(standard.claims, [&](Claim claim) {
        return is_hurried && (claim == Claim::restart || claim >= Claim::exposure);
    });
    const std::vector<Trial> trials = run_trials({{&target_, stack, standard}}).front();
    const auto is_about_landing = [](const Trial& trial) {
        return trial.outcome == Outcome::not_landed || trial.outcome == Outcome::unverified ||
               (!trial.postures.empty() &&
                std::ranges::count(trial.unproven, Claim::landed, &Unproven::claim) > 0);
    };
    for (const Trial& trial : trials) {
        if ((!holds(trial) && !is_about_landing(trial)) ||
            (!trial.losses.empty() && !trial.losses_allowed)) {
            const auto weakens = std::ranges::find(trials, Outcome::weakens, &Trial::outcome);
            return {omission_of("", weakens == trials.end() ? trial : *weakens)};
        }
    }
    std::vector<Omission> objections;
    for (std::size_t place = stack.size(); place-- > 0;) {
        const Trial& trial = trials[place];
        const std::size_t before = objections.size();
        for (const SettingResult& each : trial.settings) {
            if (each.outcome != Outcome::works && each.outcome != Outcome::already) {
                objections.push_back(
                    {proposer_of(each.key, all), {}, {}, {}, each.outcome, each.why});
            }
        }
        if (!holds(trial) && objections.size() == before) {
            objections.push_back(omission_of(name_of(stack[place].policy.layer()), trial));
        }
    }
    if (objections.empty() && keeps_functions_ && !is_hurried) {
        Strings lost = functions_lost(target_, stack);
        // What a deployed file forbids, its owner has chosen to do without.
        const Stack deployed = filtered(stack_of(all), [](const Placement& each) {
            return each.policy.origin.form != Origin::Form::own;
        });
        for (const std::string& name :
             lost.empty() || deployed.empty() ? Strings{} : functions_lost(target_, deployed)) {
            std::erase(lost, name);
        }
        if (!lost.empty()) {
            objections.push_back(
                {.name = {}, .why = {Reason::Kind::functions_lost, {first_few(lost)}}});
        }
    }
    return objections;
}

std::optional<Omission> Draft::add(const Proposal& proposal) {
    const std::vector<Omission> objections = objections_to({proposal});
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
    const std::vector<Omission> objections = objections_to(group);
    // The read-back names what did not land, and the rest has passed.
    if (std::ranges::all_of(objections, [&](const Omission& each) {
            return std::ranges::count(group, each.name, &Proposal::name) > 0;
        })) {
        for (const Proposal& proposal : group) {
            const auto own = std::ranges::find(objections, proposal.name, &Omission::name);
            if (own == objections.end()) {
                keep(proposal);
            } else {
                refuse(proposal, *own);
            }
        }
        return;
    }
    const Reason& why = objections.front().why;
    Strings refused = mapped(why.impairments, [](const Impairment& each) {
        return trim(each.program + " " + each.name + " " + each.detail);
    });
    append(refused, mapped(why.differences, [](const Difference& each) {
               return first_few(each.programs, 2) + " " + word_for(each.aspect) + " " +
                      first_few(each.values, 3);
           }));
    announce(
        fmt::format("{}: it fails under {} together ({}), so each half is tried",
                    target_.engine().name, first_few(mapped(group, &Proposal::name), 3),
                    last_words(join(with({word_for(why.kind)}, with(why.values, refused)), "; "))));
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
    // The engine is then probed once with no stack, for all their paths.
    target_.subject_of(stack_of(firsts));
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

void Draft::refuse(const Proposal& proposal, const Omission& objection) {
    const Placement& placement = proposal.placement;
    add_once(names_, proposal.name);
    omitted_.push_back(
        {proposal.name,
         placement.policy.layer() == LayerId::settings ? proposal.summary : placement.policy.name,
         placement.route.name, objection.name == proposal.name ? "" : objection.name,
         objection.outcome, objection.why});
}

void Draft::note(const std::string& name, const std::string& reason) {
    add_once(names_, name);
    omitted_.push_back({.name = name, .why = {Reason::Kind::cannot_try, {reason}}});
}

void Draft::report(Tightening& found) const {
    found.names = names_;
    found.omitted = omitted_;
    for (const Proposal& each : kept_) {
        found.kept.push_back({each.name, each.placement.route.name, each.summary});
    }
}

Timing time_launches(TrialTarget& target, const Stack& stack, int pairs) {
    const bool is_service = target.engine().shape == Engine::Shape::service;
    Timing timing;
    for (int pair = 0; pair < pairs; ++pair) {
        // Changing the order evens out a drift, and spares a daemon restarts. A service's restart
        // is what is timed, so it must have one each time.
        const bool stack_first = !is_service && pair % 2 == 0;
        for (const bool with : {stack_first, !stack_first}) {
            add_sample(target.launch(with ? stack : Stack{}, target.launcher_for(stack)),
                       is_service, with ? timing.with : timing.without);
            if (is_service && pair == 0) {
                (with ? timing.with : timing.without).score = exposure_score(target.engine().unit);
            }
        }
    }
    return timing;
}

} // namespace stackrig
