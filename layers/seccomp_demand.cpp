#include "layers/seccomp_demand.hpp"

#include "layers/seccomp_profile.hpp"

#include <algorithm>

namespace stackrig {
namespace {

bool is_masked(const SeccompProfile::Test& test) {
    return test.operation + 1 == SeccompProfile::Test::operator_names.size();
}

std::vector<Arguments> around(const std::vector<SeccompProfile::Test>& tests) {
    Arguments centre{};
    for (const auto& test : tests) {
        centre.at(test.argument) = is_masked(test) ? test.second : test.value;
    }
    std::vector<Arguments> samples{centre};
    for (const auto& test : tests) {
        const std::uint64_t value = centre.at(test.argument);
        std::vector<std::uint64_t> others{value - 1, value + 1, 0, ~std::uint64_t{0}};
        for (std::uint64_t bit = 1; bit != 0 && is_masked(test); bit <<= 1U) {
            others.push_back(value ^ (bit & test.value));
        }
        for (const std::uint64_t other : others) {
            samples.emplace_back(centre).at(test.argument) = other;
        }
    }
    return samples;
}

bool all_hold(const std::vector<SeccompProfile::Test>& tests, const Arguments& arguments) {
    return std::ranges::all_of(tests, [&](const SeccompProfile::Test& test) {
        const std::uint64_t given = arguments.at(test.argument);
        // In the order of the operators' names.
        return std::array{given != test.value,
                          given < test.value,
                          given <= test.value,
                          given == test.value,
                          given >= test.value,
                          given > test.value,
                          (given & test.value) == test.second}
            .at(test.operation);
    });
}

/// Tests of one argument were meant to hold together, if they can.
const std::vector<SeccompProfile::Test>& tests_meant_by(const SeccompProfile::Clause& clause) {
    const auto& all = clause.as_written;
    const auto meets_all = [&](const Arguments& each) { return all_hold(all, each); };
    return !all.empty() && std::ranges::any_of(around(all), meets_all) ? all : clause.tests;
}

/// By the profile's own words, which libseccomp may not keep to.
bool is_meant_to_refuse(const SeccompProfile& profile, const std::string& call,
                        const Arguments& arguments) {
    bool is_allowed = !refuses(profile.fallback);
    for (const SeccompProfile::Clause& clause : profile.clauses) {
        if (clause.calls.contains(call) && all_hold(tests_meant_by(clause), arguments)) {
            if (refuses(clause.action) && !clause.tests.empty()) {
                return true;
            }
            is_allowed = true;
        }
    }
    return !is_allowed;
}

/// What a clause refuses with no condition. libseccomp drops such a clause where another allows the
/// call, and then the profile has not landed as its author meant it.
CallSet refused_outright(const SeccompProfile& profile) {
    CallSet calls;
    for (const SeccompProfile::Clause& clause : profile.clauses) {
        for (std::size_t i = 0;
             refuses(clause.action) && !clause.is_conditional() && i < host_calls().size(); ++i) {
            calls[i] =
                calls[i] || (host_calls()[i].native && clause.calls.contains(host_calls()[i].name));
        }
    }
    return calls;
}

Strings unnumbered_refusals(const SeccompRule& rule) {
    Strings names;
    if (rule.list == SeccompRule::List::deny) {
        std::ranges::remove_copy_if(rule.calls, std::back_inserter(names), is_syscall);
    }
    return names;
}

} // namespace

Demand Demand::of(const SeccompRule& rule, CapabilitySet held) {
    Demand demand;
    if (!rule.profile) {
        demand.always_ = forbidden_by(rule);
        demand.leave_out_absent_calls();
        demand.unnumbered_ = unnumbered_refusals(rule);
        return demand;
    }
    // Each thread asks, and compiling a profile takes a while.
    static std::map<std::pair<std::shared_ptr<const SeccompProfile>, CapabilitySet>, Demand> known;
    const auto [entry, fresh] = known.try_emplace({rule.profile, held});
    if (fresh) {
        const Filter filter = compile_filter(rule, held);
        // An engine may take more architectures than the profile lists, and filter those too.
        entry->second.always_ = (refused_by(filter) & forbidden_by(for_capabilities(rule, held))) |
                                refused_outright(*rule.profile);
        entry->second.add_samples(*for_capabilities(rule, held).profile, filter);
        entry->second.leave_out_absent_calls();
        entry->second.unnumbered_ = unnumbered_refusals(rule);
    }
    return entry->second;
}

void Demand::add_samples(const SeccompProfile& profile, const Filter& filter) {
    for (const SeccompProfile::Clause& clause : profile.clauses) {
        for (std::size_t i = 0; const Call& call : host_calls()) {
            if (const std::size_t at = i++; always_[at] || absent_calls()[at] || !call.native ||
                                            clause.tests.empty() ||
                                            !clause.calls.contains(call.name)) {
                continue;
            }
            for (const Arguments& arguments : around(clause.tests)) {
                if (is_refused(filter, call, arguments) ||
                    is_meant_to_refuse(profile, call.name, arguments)) {
                    samples_.emplace(&call, arguments);
                }
            }
        }
    }
}

void Demand::leave_out_absent_calls() {
    const CallSet present = always_ & ~absent_calls();
    is_moot_ = always_.any() && present.none() && samples_.empty();
    for (std::size_t i = 0; i < host_calls().size(); ++i) {
        always_[i] =
            is_moot_ ? always_[i] && !passes_every_filter(host_calls()[i].name) : present[i];
    }
}

Expected<> Demand::can_judge(const SeenFilters& filters,
                             const std::vector<Call>& (*nameless)()) const {
    if (empty() || !is_met_by(filters)) {
        return require(!is_moot_, "this kernel has no call that the policy forbids and that a "
                                  "filter can refuse, so nothing shows whether it would land");
    }
    const auto is_open = [&](const Call& call) {
        return std::ranges::none_of(
            filters, [&](const auto& filter) { return is_refused(filter->program, call, {}); });
    };
    return require(unnumbered_.empty() || std::ranges::none_of(nameless(), is_open),
                   "the policy forbids " + first_few(unnumbered_) +
                       ", which may be among the calls of this kernel that stackrig cannot name; "
                       "use a newer stackrig or libseccomp");
}

Strings Demand::skipped_by(const SeenFilters& filters) const {
    const CallSet open = always_ & ~refused_by_any(filters);
    Strings names;
    for (std::size_t i = 0; const Call& call : host_calls()) {
        if (open[i++]) {
            add_once(names, call.name);
        }
    }
    return std::ranges::all_of(names, is_newer_call) ? names : Strings{};
}

std::string remark_on_filters(const SeccompRule& rule, const Thread& thread) {
    if (!thread.filters) {
        return "";
    }
    const Demand demand = Demand::of(rule, thread.capabilities.bounding);
    if (const auto judged = demand.can_judge(*thread.filters); !judged) {
        return judged.error();
    }
    if (const Strings skipped = demand.skipped_by(*thread.filters); !skipped.empty()) {
        return "it may still call " + first_few(skipped) +
               ", which systemd and engines leave out of a filter if their libseccomp is too old "
               "to name it";
    }
    const CallSet open = demand.always() & ~refused_by_any(*thread.filters);
    if (thread.seccomp.filters == 0) {
        return "";
    }
    if (open.none()) {
        const Strings calls = demand.unchecked_by(*thread.filters);
        return calls.empty()
                   ? ""
                   : "it may still call " + first_few(calls) +
                         " with arguments that the profile forbids; an engine lets a rule "
                         "with no arguments win, and takes two tests of one argument as "
                         "alternatives";
    }
    const Strings native = names_in(open);
    return native.empty() ? "the 32-bit entry still allows some of the calls"
                          : "it may still call " + first_few(native);
}

Strings Demand::unchecked_by(const SeenFilters& filters) const {
    Strings calls;
    for (const auto& sample : samples_) {
        if (std::ranges::none_of(filters, [&](const auto& filter) {
                return is_refused(filter->program, *sample.first, sample.second);
            })) {
            add_once(calls, sample.first->name);
        }
    }
    return calls;
}

bool Demand::is_met_by(const SeenFilters& filters) const {
    return (always_ & ~refused_by_any(filters)).none() && unchecked_by(filters).empty();
}

} // namespace stackrig
