#include "search/proposer.hpp"

#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/lsm.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"
#include "runners/placement.hpp"
#include "search/easing.hpp"
#include "search/general_filter.hpp"
#include "search/general_labels.hpp"
#include "search/unit_sandbox.hpp"
#include "search/variation.hpp"
#include "trials/service_files.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <thread>

namespace stackrig {
namespace {

Syscalls calls_open_to(const Thread& thread) {
    const Strings names = names_in(~refused_by_any(thread.filters.value_or(SeenFilters{})));
    return {names.begin(), names.end()};
}

Strings capability_lines(const CapDropRule& rule, const Needs& needs) {
    Strings lines{"# Drops every capability that no later line names. It takes the place of any "
                  "earlier list.",
                  "CapabilityBoundingSet="};
    for (const std::string& name : capability_names(~rule.dropped)) {
        lines.push_back(needs.contains(name) ? fmt::format("# Needed for {}.", needs.at(name))
                                             : "# It breaks or loses a protection without this.");
        lines.push_back("CapabilityBoundingSet=" + name);
    }
    return lines;
}

/// `stem`, or else that with the first number that makes it free.
std::string free_name(const std::string& stem, bool (*is_taken)(const std::string&)) {
    return replace_all(
        unused_name(stem,
                    [&](const std::string& name) { return is_taken(replace_all(name, " #", "")); }),
        " #", "");
}

/// As patterns, such as /dev/rtc* for char-rtc. ProtectClock= adds that one, to be read alone.
Strings devices_allowed_by(const UnitProperties& unit) {
    const std::string rules = unit["DeviceAllow"] + " ";
    Strings devices;
    for (const std::string& word :
         split(unit["ProtectClock"] == "yes" ? replace_all(rules, "char-rtc r ", "") : rules)) {
        if (starts_with_any(word, {"/dev/", "char-", "block-"})) {
            add_once(devices, word.starts_with('/')
                                  ? word
                                  : "/dev/" + word.substr(word.find('-') + 1) + "*");
        }
    }
    return devices;
}

/// Whether a learned rule would allow something that the policy of a deployed file forbids.
bool would_loosen(const Rule& learned, const Policy& given) {
    if (given.origin.form == Origin::Form::own) {
        return false;
    }
    return std::visit(
        Overloaded{
            [&](const SeccompRule& own) {
                const auto& other = std::get<SeccompRule>(learned);
                return std::ranges::any_of(host_calls(), [&](const Call& each) {
                    return own.forbids(each.name) && !other.forbids(each.name);
                });
            },
            [&](const CapDropRule& own) {
                return (own.dropped & ~std::get<CapDropRule>(learned).dropped) != 0;
            },
            [&](const PidsMaxRule& own) { return own.max < std::get<PidsMaxRule>(learned).max; },
            [](const auto&) { return false; }},
        given.rule);
}

bool kills(const Rule& rule) {
    const auto* filter = std::get_if<SeccompRule>(&rule);
    return filter != nullptr && filter->action != SeccompRule::Action::error;
}

/// The same list of calls, for a filter that kills.
Placement refusing(Placement placement) {
    SeccompRule rule = std::get<SeccompRule>(placement.policy.rule);
    rule.action = SeccompRule::Action::error;
    rule.error_number = EPERM;
    rule.profile = nullptr;
    placement.policy = {placement.policy.name, rule};
    return placement;
}

Learned nothing_logged(const Usage& usage) {
    return {std::nullopt,
            usage.failure.value_or("the kernel logged nothing: the route does not reach "
                                   "the engine, or this host gives the rig no audit records")};
}

} // namespace

bool runs_any_code(const Engine& engine) {
    return engine.shape == Engine::Shape::one_shot || engine.shape == Engine::Shape::life_cycle;
}

std::pair<std::uint64_t, std::string> task_limit_for(std::uint64_t peak, bool on_any_machine) {
    constexpr std::uint64_t spare = 8;
    std::uint64_t limit = (2 * peak) + spare;
    std::string account = fmt::format("twice the peak of {} tasks, and {} more", peak, spare);
    if (on_any_machine) {
        // Most programs start a worker or a thread for each CPU.
        constexpr unsigned large_machine = 64;
        const unsigned cpus = std::max(1U, std::thread::hardware_concurrency());
        const unsigned factor = std::max(2U, large_machine / cpus);
        limit *= factor;
        account += fmt::format(", times {} for a machine with {} CPUs and not {}", factor,
                               factor * cpus, cpus);
    }
    return {limit, account};
}

Stack Proposer::with(const Placement& place) const {
    Stack stack = draft_.stack();
    stack.push_back(place);
    return stack;
}

Threads Proposer::bare_threads() {
    Threads threads;
    for (const Attempt& run : target_.baseline(target_.launcher_for({})).runs) {
        for (const Attempt* launch : run.launches()) {
            append(threads, launch->settled_threads());
        }
    }
    return threads;
}

Proposer::Proposer(EngineUnderTest& target, const SearchOptions& brief, Draft& draft)
    : target_(target), brief_(brief), draft_(draft),
      unit_(target.engine().shape == Engine::Shape::service
                ? UnitProperties::of(target.engine().unit)
                : UnitProperties()) {}

Strings Proposer::own_directories() const {
    Strings directories;
    if (target_.engine().shape == Engine::Shape::service) {
        const ServiceFiles files = ServiceFiles::of(target_.engine().unit);
        directories.assign(files.state.begin(), files.state.end());
        directories.insert(directories.end(), files.logs.begin(), files.logs.end());
    }
    return directories;
}

std::string Proposer::short_name() const {
    const Engine& engine = target_.engine();
    const std::string whole = engine.shape == Engine::Shape::service
                                  ? fs::path(engine.unit).stem().string()
                                  : engine.name;
    std::string name = whole;
    std::ranges::replace_if(
        name, [](char each) { return std::isalnum(static_cast<unsigned char>(each)) == 0; }, '-');
    // A host has one profile of each name, so another engine's must not come out the same.
    if (engine.shape == Engine::Shape::command) {
        return name + "-" + sha256(shell_line(engine.arguments)).substr(0, 6);
    }
    return name == whole ? name : name + "-" + sha256(whole).substr(0, 6);
}

void Proposer::learn_together(const Stack& places) {
    if (learned_together_) {
        return;
    }
    Stack worthwhile = filtered(
        places, [&](const Placement& place) { return is_worth_trying(place).has_value(); });
    usage_ = learn_usage(target_, {}, worthwhile);
    learned_together_ = true;
}

const Usage& Proposer::usage_for(const Placement& place) {
    if (!learned_together_) {
        usage_ = learn_usage(target_, draft_.stack(), {place});
    }
    return usage_;
}

Learned Proposer::filter(const Placement& place) {
    const Usage& usage = usage_for(place);
    if (!usage.calls) {
        return nothing_logged(usage);
    }
    FilterBrief wanted{*usage.calls, runs_any_code(target_.engine())};
    brief_.earlier.add_calls(wanted.calls);
    for (const Thread& thread : bare_threads()) {
        const Syscalls open = calls_open_to(thread);
        if (unit_.lists("SystemCallFilter")) {
            (wanted.allowed_now ? *wanted.allowed_now : wanted.allowed_now.emplace())
                .insert(open.begin(), open.end());
        }
        // An engine with a guest lists in its own filter what other code may make it call.
        const bool lists_its_needs = thread.has_guest && !open.contains("reboot") &&
                                     !open.contains("name_to_handle_at") &&
                                     !open.contains("add_key");
        for (const std::string& call : lists_its_needs ? open : Syscalls{}) {
            wanted.calls.try_emplace(call, "the engine's own list of what its guest may need");
        }
    }
    const auto policy = general_filter(wanted);
    if (!policy) {
        return {std::nullopt, "the unit's own filter refuses all that a new one would"};
    }
    return {policy->rule, "systemd's groups, fitted to the calls of " + usage.account,
            policy->origin.lines};
}

Learned Proposer::profile(const Placement& place) {
    const Usage& usage = usage_for(place);
    if (!usage.files) {
        return nothing_logged(usage);
    }
    Usage::Files files = *usage.files;
    for (const std::string& directory : own_directories()) {
        auto& [letters, reason] = files.patterns[general_pattern({directory + "/", "w"})];
        letters.insert('w');
        reason = reason.empty() ? "its own state or logs" : reason;
    }
    for (const std::string& device : devices_allowed_by(unit_)) {
        files.patterns.try_emplace(split(Access{device, "r"}.rule()).front(), std::set{'r', 'w'},
                                   "its unit allows the device");
    }
    return {
        general_profile(free_name("stackrig-" + short_name(), apparmor_profile_is_loaded), files),
        "abstractions, directories and patterns, from " + usage.account};
}

Learned Proposer::domain(const Placement& place) {
    const Usage& usage = usage_for(place);
    if (!usage.denials) {
        return nothing_logged(usage);
    }
    const std::string name =
        free_name("stackrig_" + replace_all(short_name(), "-", "_"), [](const std::string& each) {
            return selinux_context_is_valid(fmt::format("system_u:system_r:{}_t:s0", each));
        });
    return {learned_domain(name, *usage.denials), "from the denials of " + usage.account};
}

Learned Proposer::capabilities(const Placement& place) {
    if (!learned_together_ || !usage_.capabilities) {
        return learn_capabilities(target_, with(place),
                                  !brief_.exact && runs_any_code(target_.engine()),
                                  draft_.is_hurried());
    }
    CapabilitySet kept = 0;
    for (const auto& [name, reason] : *usage_.capabilities) {
        kept |= capability_named(name).value();
    }
    return {CapDropRule{all_capabilities() & ~kept},
            kept == 0 ? "it used none" : "those that it used in " + usage_.account};
}

Learned Proposer::task_limit(const Placement& place) {
    const bool is_service = target_.engine().shape == Engine::Shape::service;
    std::optional<std::uint64_t> own_limit;
    Expected<std::uint64_t> peak = 0;
    if (is_service && !brief_.exact) {
        // Its cgroup has counted them, so this takes no restart.
        for (const Thread& thread : bare_threads()) {
            peak = std::max(*peak, thread.pids ? thread.pids->peak : 0);
            own_limit = thread.pids_max;
        }
    }
    peak = *peak > 0 ? peak : measure_task_peak(target_, with(place));
    if (!peak) {
        return {std::nullopt, peak.error()};
    }
    auto [each, account] = task_limit_for(*peak, !brief_.exact);
    // A shared limit's peak is that of all the sandboxes that ran at once.
    const bool shared = place.route.kind->shares_limits();
    const int together = shared ? target_.options().concurrent : 1;
    if (const std::uint64_t least = 512 * static_cast<std::uint64_t>(together);
        !brief_.exact && runs_any_code(target_.engine()) && each < least) {
        each = least;
        account = "room for code that is not known";
    }
    const int groups = shared ? (brief_.sandboxes + together - 1) / together : 1;
    const std::uint64_t max = each * static_cast<std::uint64_t>(groups);
    if (own_limit && *own_limit <= max) {
        return {PidsMaxRule{*own_limit}, "the limit that it has, which is below " + account};
    }
    if (shared && (!is_service || brief_.sandboxes > 1)) {
        account += fmt::format(
            "; shared by all sandboxes, and sized for {} (--sandboxes){}", groups * together,
            together > 1 ? fmt::format(", measured with {} at once", together) : "");
    }
    return {PidsMaxRule{max}, shared ? account
                                     : account + (target_.engine().shape == Engine::Shape::service
                                                      ? ""
                                                      : "; for one sandbox")};
}

std::optional<Learned> Proposer::learn(const Placement& place) {
    // A label that is learned from one workload's files would refuse the next one's.
    const bool learns_labels = brief_.exact || !runs_any_code(target_.engine());
    switch (place.policy.layer()) {
    case LayerId::seccomp:
        return brief_.exact ? learn_syscalls(target_, with(place)) : filter(place);
    case LayerId::apparmor:
        if (!learns_labels) {
            return std::nullopt;
        }
        return brief_.exact ? learn_profile(target_, with(place)) : profile(place);
    case LayerId::selinux:
        return learns_labels ? std::optional(domain(place)) : std::nullopt;
    case LayerId::cap_drop:
        // A daemon does more than start sandboxes: with only what that takes, it imports no image.
        if (!learns_labels && place.route.host_wide() && place.runner == Runner::systemd) {
            return Learned{std::nullopt,
                           "the daemon's other work may need more than a launch shows"};
        }
        return capabilities(place);
    case LayerId::pids_max:
        return task_limit(place);
    default:
        return std::nullopt;
    }
}

Expected<> Proposer::is_worth_trying(const Placement& place) {
    const LayerId id = place.policy.layer();
    if (brief_.earlier.exists() && brief_.earlier.of(id) == nullptr) {
        return because("the earlier policy does not have it");
    }
    const bool is_service = target_.engine().shape == Engine::Shape::service;
    if (is_service && !brief_.exact && id == LayerId::apparmor &&
        std::ranges::any_of(bare_threads(),
                            [](const Thread& thread) { return thread.apparmor.confines(); })) {
        return because("it has a profile of its own, which a new one would replace");
    }
    if (id == LayerId::user_ns && is_service && usage_.capabilities &&
        !usage_.capabilities->empty()) {
        return because("it uses " + usage_.capabilities->begin()->first +
                       ", which it would lose over the host");
    }
    // A policy of an LSM would be loaded for nothing.
    const Placement stand_in{{"", NoNewPrivsRule{}}, place.route, place.runner};
    const auto supported = layer(id).host_supports();
    return supported ? target_.can_try(stand_in) : because(supported.error() + "; " + use_lab());
}

bool Proposer::may_fall_back_on(const Placement& placement) const {
    const Rule& rule = placement.policy.rule;
    if (layer_of(rule) == LayerId::pids_max) {
        // The policies' own limits are sized for one sandbox, and for no machine.
        return brief_.exact && (brief_.sandboxes == 1 || !placement.route.kind->shares_limits());
    }
    // A filter that kills could take a live service down between two health checks.
    if (kills(rule) && target_.engine().shape == Engine::Shape::service) {
        return false;
    }
    // What wraps the launch is deployed as a drop-in, so it must be one that systemd has.
    return placement.runner != Runner::direct || unit_can_express(rule);
}

Proposals Proposer::for_layer(const std::vector<Placement>& candidates) {
    const Placement& place = candidates.front();
    const LayerId id = place.policy.layer();
    const std::string& name = name_of(id);
    if (const auto possible = is_worth_trying(place); !possible) {
        draft_.note(name, possible.error());
        return {};
    }
    Proposals found;
    const auto propose = [&](const Placement& placement, const std::string& account) {
        found.push_back({name, placement, layer(id).describe(placement.policy.rule) + account});
    };
    const auto learned = learn(place);
    if (const auto rule =
            learned && learned->rule ? brief_.earlier.widen(*learned->rule) : std::nullopt) {
        // The result takes the file's place, so that goes first for as long as it works.
        if (!brief_.earlier.exists() && would_loosen(*rule, place.policy)) {
            const Placement own =
                kills(place.policy.rule) && !may_fall_back_on(place) ? refusing(place) : place;
            if (id == LayerId::pids_max || may_fall_back_on(own)) {
                propose(own, ": your own, since the learned rule would allow more");
            }
        }
        Placement placement{
            {"learned", *rule, {}, {.lines = learned->lines}}, place.route, place.runner};
        if (const auto* cap_drop = std::get_if<CapDropRule>(&*rule);
            cap_drop != nullptr && !brief_.exact) {
            Needs needs = usage_.capabilities.value_or(Needs{});
            if (const Policy* earlier = brief_.earlier.of(id)) {
                for (const std::string& kept :
                     capability_names(~std::get<CapDropRule>(earlier->rule).dropped)) {
                    needs.try_emplace(kept, "the earlier policy");
                }
            }
            placement.policy.origin.lines = capability_lines(*cap_drop, needs);
        }
        placement.policy.comment = id == LayerId::pids_max ? learned->account : "";
        const std::string account =
            ": " + learned->account +
            (brief_.earlier.exists() ? "; the earlier policy may add to that" : "");
        propose(placement, account);
        // Such a route would replace the engine's own filter, which refuses some arguments too.
        if (const auto merged =
                merged_with_own(placement, target_.baseline(target_.launcher_for({})))) {
            propose(*merged, account + ", within the engine's own filter");
        }
    } else if (learned && !learned->rule) {
        draft_.note(name, "nothing learned on " + place.route.name + ": " + learned->account);
    }
    for (Placement placement : candidates) {
        const auto rule = brief_.earlier.widen(placement.policy.rule);
        if (rule && may_fall_back_on(placement)) {
            if (brief_.earlier.exists()) {
                placement.policy = {placement.policy.name, *rule};
            }
            propose(placement, "");
        }
    }
    if (found.empty() && (!learned || learned->rule)) {
        draft_.note(name, "none of the policies can be deployed on " + place.route.name);
    }
    return found;
}

std::vector<Proposals> Proposer::settings_on(const Placement& place) {
    std::vector<Proposals> all;
    for (const SettingChoices& choices :
         sandbox_settings({usage_, unit_, own_directories(), devices_allowed_by(unit_),
                           runs_any_code(target_.engine())})) {
        Proposals& proposals = all.emplace_back();
        for (const SettingsRule& value : choices.values) {
            if (const auto rule = brief_.earlier.widen(value)) {
                proposals.push_back({choices.key,
                                     {{"learned", *rule}, place.route, place.runner},
                                     std::get<SettingsRule>(*rule).settings.front().value});
            }
        }
        if (proposals.empty()) {
            draft_.note(choices.key, choices.values.empty()
                                         ? choices.why_none
                                         : "the earlier policy does not have it");
        }
    }
    return all;
}

} // namespace stackrig
