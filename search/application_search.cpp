#include "search/application_search.hpp"

#include "host/mounts.hpp"
#include "host/progress.hpp"
#include "judge/least.hpp"
#include "layers/capabilities.hpp"
#include "layers/filter_profile.hpp"
#include "layers/layer.hpp"
#include "policies/policy_file.hpp"
#include "runners/placement.hpp"
#include "search/easing.hpp"
#include "search/general_filter.hpp"
#include "search/proposer.hpp"
#include "search/variation.hpp"

#include <fmt/format.h>

#include <ranges>

namespace stackrig {
namespace {

constexpr int most_guesses = 40;

/// Where to let it write, for a path that it could not. Nothing where a mount would cover programs
/// or settings.
std::optional<std::string> directory_for(const fs::path& path) {
    for (const char* whole : {"/tmp", "/var/tmp"}) {
        if ((path / "").native().starts_with(std::string(whole) + "/")) {
            return whole;
        }
    }
    const fs::path above = path.lexically_normal().parent_path();
    const std::string directory =
        has(Strings{"/var", "/var/lib", "/home"}, above.native()) ? path : above;
    const bool holds_data =
        starts_with_any(directory + "/", split("/data/ /home/ /root/ /srv/ /var/"));
    return path.is_absolute() && (is_volatile(directory) || holds_data) ? std::optional(directory)
                                                                        : std::nullopt;
}

class ApplicationSearch {
public:
    ApplicationSearch(EngineUnderTest& target, const ApplicationBrief& brief, Tightening& report)
        : target_(target), brief_(brief), report_(report), found_(brief.start),
          additions_(brief.additions),
          is_pod_(target.engine().application->form == Origin::Form::pod),
          granted_(grants_of(*target.engine().application)) {
        for (const Attempt& run : target.baseline(Runner::direct).runs) {
            append(threads_, run.settled_threads());
        }
        for (const Thread& thread : threads_) {
            had_ |= thread.capabilities.bounding;
        }
        const bool is_privileged = granted_.contains(Grant::privilege);
        const auto is_open = [&](LayerId id, Grant grant) {
            const bool has_own = has_layer(brief.own, id);
            if (is_privileged && !has_own) {
                granted_.insert(grant);
            }
            return has_own ? brief.extends : granted_.contains(grant);
        };
        const bool has_filter = has_layer(brief.own, LayerId::seccomp);
        // A pod has no filter unless it asks for one.
        if (is_pod_ && !has_filter) {
            granted_.insert(Grant::no_filter);
        }
        adds_calls_ = is_open(LayerId::seccomp, Grant::no_filter);
        adds_rules_ = is_open(LayerId::apparmor, Grant::no_profile) &&
                      layer(LayerId::apparmor).host_supports();
        if (is_privileged) {
            granted_.insert(Grant::unmasked);
        }
        narrows_filter_ = !has_filter && !adds_calls_;
        may_read_anything_ =
            narrows_filter_ && (had_ & capability_named("DAC_OVERRIDE").value()) != 0;
    }

    std::optional<LeastForApplication> run() {
        limit_tasks();
        if (!relax_until_it_passes()) {
            return std::nullopt;
        }
        take_needless_grants();
        if (found_.grants.contains(Grant::privilege) && !found_.keeps_capabilities) {
            // An engine gives a privileged container every capability, whatever its file drops.
            found_.capabilities.clear();
            found_.keeps_capabilities = true;
            leave_out(name_of(LayerId::cap_drop), found_.grants.at(Grant::privilege));
        }
        take_needless_capabilities();
        if (narrows_filter_ && !narrow_filter()) {
            found_.seccomp.clear();
            // Without the filter, this one could open a file by its handle.
            if (auto lesser = found_.capabilities.extract("CAP_DAC_READ_SEARCH")) {
                found_.capabilities.try_emplace("CAP_DAC_OVERRIDE", lesser.mapped());
            }
        }
        LeastForApplication least{with_profiles(found_), additions_};
        if (!least.hardening.apparmor.empty()) {
            least.apparmor = apparmor_profile().source;
        }
        if (!found_.keeps_capabilities &&
            !(additions_.calls().empty() && additions_.rules().empty() && found_.grants.empty() &&
              found_.devices.empty())) {
            least.at_defaults = defaults().second;
        }
        return least;
    }

private:
    /// What the container has at its engine's defaults, which its own program may not survive.
    const std::pair<Threads, ProbeRun>& defaults() {
        if (!defaults_) {
            Hardening usual{.has_read_only_root = false, .keeps_capabilities = true};
            usual.seccomp = is_pod_ ? runtimes_profile : "";
            usual.user = found_.user;
            const auto is_earlier = [&](const Placement& each) {
                const LayerId id = each.policy.layer();
                // An engine's default filter goes by the container's capabilities.
                return id == LayerId::apparmor || id == LayerId::cap_drop ||
                       (id == LayerId::seccomp && !is_pod_);
            };
            defaults_ =
                target_.look_at_gate(filtered(brief_.stack_of(usual), std::not_fn(is_earlier)));
            ++report_.launches;
        }
        return *defaults_;
    }

    [[nodiscard]] AppArmorRule apparmor_profile() const {
        return additions_.apparmor_profile(fs::path(target_.engine().application->name).filename());
    }

    /// With the engine's default profiles and the additions, where it has any.
    Hardening with_profiles(Hardening hardening) {
        if (!hardening.has_read_only_root) {
            hardening.writable.clear();
        }
        if (adds_calls_ && !hardening.grants.contains(Grant::no_filter)) {
            hardening.seccomp = is_pod_ ? runtimes_profile : "";
            if (!additions_.calls().empty()) {
                const Threads& usual = defaults().first;
                if (usual.empty() || !usual[0].filters) {
                    throw Error("cannot tighten " + target_.engine().name +
                                ": its engine's default filter could not be read; " + use_lab());
                }
                write_durably(brief_.profile, additions_.seccomp_profile(*usual[0].filters));
                hardening.seccomp = brief_.profile;
            }
        }
        if (adds_rules_ && !hardening.grants.contains(Grant::no_profile) &&
            !additions_.rules().empty()) {
            const AppArmorRule rule = apparmor_profile();
            if (const auto loaded = target_.rig().lsm().provide(rule); !loaded) {
                throw Error("cannot tighten " + target_.engine().name + ": " + loaded.error());
            }
            hardening.apparmor = rule.profile;
        }
        return hardening;
    }

    bool passes(const Hardening& hardening) {
        Standard once{
            .accepted = target_.options().accepted,
            .claims = {Claim::first_start, Claim::restart, Claim::no_deaths, Claim::no_refusals},
            .confirm = Standard::Confirm::nothing,
            .closes = false,
            .blames = false};
        const Stack stack = brief_.stack_of(with_profiles(hardening));
        for (const Placement& each : stack) {
            if (const auto possible = target_.can_try(each); !possible) {
                throw Error("cannot tighten " + target_.engine().name + ": " + possible.error());
            }
        }
        subject_ = target_.subject_of(stack);
        Judgement judged = target_.ask(subject_, once);
        // A sandbox inside may have carried on with less. A loss would hide the refusals, which say
        // more, so it is asked for only now.
        if (survives(judged)) {
            once.claims.push_back(Claim::posture);
            // The narrowed filter comes last.
            append(once.accepted, may_read_anything_
                                      ? Strings{"CAP_DAC_READ_SEARCH", "open_by_handle_at"}
                                      : Strings{});
            judged = target_.ask(subject_, once);
        }
        last_ = judged.verdicts.front();
        return survives(judged);
    }

    /// Those of the last trial that the impairment stands for.
    [[nodiscard]] std::vector<Refusal> refusals_behind(const Impairment& refused) const {
        std::vector<Refusal> all;
        for (const Launch& launch : target_.evidence().launches) {
            for (const Start& start : launch.starts) {
                if (launch.stack == subject_.stack && start.events) {
                    append(all, filtered(start.events->refusals, [&](const Refusal& each) {
                               return each.call == refused.name &&
                                      each.program == refused.program &&
                                      each.by_filter ==
                                          (refused.kind == Impairment::Kind::filtered_call);
                           }));
                }
            }
        }
        return all;
    }

    /// In the last trial.
    [[nodiscard]] std::string need_for(const Impairment& refused) const {
        LifeEvent event = LifeEvent::start;
        for (const Launch& launch : target_.evidence().launches) {
            const Start* start = first_that(launch.starts, [&](const Start& each) {
                return !each.passed() ||
                       (each.events &&
                        std::ranges::any_of(each.events->refusals, [&](const Refusal& call) {
                            return call.call == refused.name && call.path == refused.detail;
                        }));
            });
            event = launch.stack == subject_.stack && start != nullptr ? start->event : event;
        }
        const char* when = event == LifeEvent::start ? "a first start" : "a start over its data";
        // The names above a relative path may be the copy's own.
        const std::string path = refused.detail.starts_with('/')
                                     ? refused.detail
                                     : fs::path(refused.detail).filename().string();
        if (!last_.losses.empty()) {
            return "the protection of " + first_few(last_.losses[0].programs);
        }
        return refused.program.empty()
                   ? when
                   : fmt::format("{}'s {}{}, in {}", refused.program, refused.name,
                                 path.empty() ? "" : " of " + path, when);
    }

    [[nodiscard]] std::string last_need(const std::string& capability = {}) const {
        const Impairments& all = last_.why.impairments;
        const Impairment* own = first_that(
            all, [&](const Impairment& each) { return has(guess_from({each}), capability); });
        return need_for(own != nullptr ? *own : all.empty() ? Impairment{} : all.front());
    }

    void leave_out(const std::string& name, const std::string& need) {
        report_.omitted.push_back({.name = name,
                                   .why = {Reason::Kind::cannot_try,
                                           {target_.engine().name + " needs it off for " + need}}});
    }

    void give_up_read_only_root(const std::string& need) {
        if (std::exchange(found_.has_read_only_root, false)) {
            leave_out("read-only root", need);
        }
    }

    /// Whether it was still to be given.
    bool give(Grant grant, const std::string& need) {
        return granted_.contains(grant) && found_.grants.try_emplace(grant, need).second;
    }

    /// For what only the file's own grants had allowed. Each comes before any capability that would
    /// do as well.
    bool answer_by_grant(const Refusal& refusal, const std::string& need, const Hardening& tried) {
        if (refusal.by_filter) {
            return adds_calls_ && additions_.allow_call(refusal, need);
        }
        if (adds_rules_ && additions_.allow_rule(refusal, need)) {
            return true;
        }
        // The kernel mounts no new proc for a namespace that sees a part of the old one masked.
        const bool meets_a_mask = refusal.call == "mount"
                                      ? refusal.error == EPERM
                                      : starts_with_any(refusal.path, {"/proc/", "/sys/"}) &&
                                            (refusal.error == ENOENT || refusal.error == EROFS);
        if (meets_a_mask && !tried.grants.contains(Grant::unmasked) &&
            granted_.contains(Grant::unmasked)) {
            give(Grant::unmasked, need);
            return true;
        }
        std::error_code ignored;
        const bool is_device = is_within(refusal.path, "/dev") && refusal.error == ENOENT &&
                               (fs::is_character_file(refusal.path, ignored) ||
                                fs::is_block_file(refusal.path, ignored));
        return is_device && !is_pod_ &&
               (granted_.contains(Grant::privilege)
                    ? found_.devices.try_emplace(refusal.path, need).second
                    : give(Grant::devices, need));
    }

    /// Whether the refusal has asked for anything new.
    bool answer(const Impairment& refused, const Hardening& tried) {
        bool is_answered = false;
        for (const Refusal& each : refusals_behind(refused)) {
            is_answered = answer_by_grant(each, need_for(refused), tried) || is_answered;
        }
        // What a filter refuses, no capability allows.
        if (is_answered || (adds_calls_ && refused.kind == Impairment::Kind::filtered_call)) {
            return is_answered;
        }
        if (refused.kind == Impairment::Kind::setuid_ignored && found_.has_no_new_privs) {
            found_.has_no_new_privs = false;
            leave_out(name_of(LayerId::no_new_privs), need_for(refused));
            return true;
        }
        if (refused.error == EROFS && found_.has_read_only_root) {
            const auto directory = directory_for(refused.detail);
            if (directory && !tried.writable.contains(*directory)) {
                found_.writable.try_emplace(*directory, need_for(refused));
            } else {
                give_up_read_only_root(need_for(refused));
            }
            return true;
        }
        for (const std::string& name : refused.error == EROFS ? Strings{} : guess_from({refused})) {
            const bool is_lesser = name == "CAP_DAC_READ_SEARCH";
            const bool is_had =
                name.starts_with("CAP_") && (capability_named(name).value_or(0) & had_) != 0;
            if ((is_lesser ? may_read_anything_ || (is_had && !adds_calls_) : is_had) &&
                !tried.capabilities.contains(name)) {
                found_.capabilities.try_emplace(name, need_for(refused));
                return true;
            }
        }
        return false;
    }

    /// Whether it lacked any of them.
    bool give_capabilities(CapabilitySet set) {
        const std::size_t known = found_.capabilities.size();
        for (const std::string& name : capability_names(set)) {
            found_.capabilities.try_emplace(name, last_need());
        }
        has_all_capabilities_ |= found_.capabilities.size() > known;
        return found_.capabilities.size() > known;
    }

    /// For a failure that no refusal explains. False if there is nothing left to give.
    bool give_back_more() {
        has_guessed_ = true;
        const auto gives_usual = [&] {
            return !found_.keeps_capabilities &&
                   give_capabilities(had_ & usual_container_capabilities());
        };
        // Podman hands another user what is added, which that user never had, and may refuse.
        const bool is_unprivileged = std::ranges::any_of(
            granted_.contains(Grant::privilege) ? threads_ : Threads{},
            [](const Thread& each) { return each.capabilities.permitted == 0; });
        if (!is_unprivileged && gives_usual()) {
            return true;
        }
        if (found_.has_read_only_root) {
            give_up_read_only_root(last_need());
            return true;
        }
        if (std::exchange(found_.has_no_new_privs, false)) {
            leave_out(name_of(LayerId::no_new_privs), last_need());
            return true;
        }
        const auto gives = [&](Grant each) {
            return each != Grant::privilege && give(each, last_need());
        };
        if (std::ranges::any_of(granted_, gives) || gives_usual() || give_capabilities(had_)) {
            return true;
        }
        if (!give(Grant::privilege, last_need())) {
            return false;
        }
        // It gives them all.
        found_.capabilities.clear();
        return true;
    }

    bool relax_until_it_passes() {
        for (int guess = 0; !passes(found_); ++guess) {
            progress(target_.engine().name + ": giving back what it needs");
            const Hardening tried = found_;
            const Impairments refused =
                guess < most_guesses ? last_.why.impairments : Impairments{};
            // A filter speaks first, so what follows from its refusals asks for nothing yet.
            const auto is_filtered = [&](const Impairment& each) {
                return adds_calls_ && each.kind == Impairment::Kind::filtered_call;
            };
            const auto answers_any = [&](const Impairments& some) {
                return std::ranges::count_if(
                           some, [&](const Impairment& each) { return answer(each, tried); }) > 0;
            };
            if (!answers_any(filtered(refused, is_filtered)) && !answers_any(refused) &&
                !give_back_more()) {
                report_.obstacle = last_.why;
                report_.obstacle->differences = last_.losses;
                return false;
            }
        }
        return true;
    }

    /// Whether it passes once it has lost what `take` takes. It then stays so.
    bool does_with_less(const std::string& how, const std::function<void(Hardening&)>& take) {
        progress(target_.engine().name + ": trying it " + how);
        Hardening less = found_;
        take(less);
        const bool does = passes(less);
        found_ = does ? less : found_;
        return does;
    }

    void take_needless_grants() {
        const Hardening all = found_;
        for (const auto& each : std::views::reverse(all.grants)) {
            if (!brief_.start.grants.contains(each.first)) {
                does_with_less(fmt::format("without its grant of {}", name_of(each.first)),
                               [&](Hardening& less) { less.grants.erase(each.first); });
            }
            // An engine puts no profile on a privileged container.
            if (found_.grants.contains(Grant::privilege)) {
                adds_calls_ = adds_rules_ = false;
            }
        }
        for (const auto& each : all.devices) {
            does_with_less("without " + each.first,
                           [&](Hardening& less) { less.devices.erase(each.first); });
        }
        // Both may have been given up for what it lacked besides, or for a failure by chance.
        if (has_guessed_ && !found_.keeps_capabilities) {
            for (const auto& [name, flag] :
                 {std::pair{std::string("read-only root"), &Hardening::has_read_only_root},
                  {name_of(LayerId::no_new_privs), &Hardening::has_no_new_privs}}) {
                if (!(found_.*flag) && does_with_less("with " + name, [on = flag](Hardening& less) {
                        less.*on = true;
                    })) {
                    std::erase_if(report_.omitted, [&, &own = name](const Omission& each) {
                        return each.name == own;
                    });
                }
            }
        }
        if (!adds_calls_ || found_.grants.contains(Grant::no_filter)) {
            additions_.forget_calls();
        }
        if (!adds_rules_ || found_.grants.contains(Grant::no_profile)) {
            additions_.forget_rules();
        }
    }

    [[nodiscard]] Hardening keeping(const Strings& names) const {
        Hardening less = found_;
        std::erase_if(less.capabilities, [&](const auto& each) { return !has(names, each.first); });
        return less;
    }

    void take_needless_capabilities() {
        const auto names = [&] {
            return mapped(found_.capabilities, [](const auto& each) { return each.first; });
        };
        if (has_all_capabilities_) {
            found_ = keeping(
                least_enough(names(), [&](const Strings& some) { return passes(keeping(some)); }));
        }
        for (const std::string& name : names()) {
            if (!does_with_less("without " + name,
                                [&](Hardening& less) { less.capabilities.erase(name); })) {
                found_.capabilities[name] = last_need(name);
            }
        }
    }

    void limit_tasks() {
        if (is_pod_ || has_layer(brief_.own, LayerId::pids_max)) {
            return;
        }
        std::uint64_t peak = threads_.size() / target_.baseline(Runner::direct).runs.size();
        for (const Thread& thread : threads_) {
            peak = std::max(peak, thread.pids ? thread.pids->peak : 0);
        }
        const auto [limit, account] = task_limit_for(peak, true);
        // A limit above the engine's own would take its place.
        found_.pids_limit =
            limit < threads_.front().pids_max.value_or(UINT64_MAX)
                ? std::pair(limit, "for its threads and processes: " + account)
                : std::pair(
                      *threads_.front().pids_max,
                      fmt::format("for its peak of {} tasks, and the engine's own limit", peak));
    }

    /// Whether one holds. It is the engine's own, less each job that the application has not done.
    bool narrow_filter() {
        progress(target_.engine().name + ": narrowing its filter");
        const auto& filters = threads_.front().filters;
        if (!filters || filters->empty()) {
            return false;
        }
        FilterBrief brief;
        Stack logged = brief_.stack_of(found_);
        logged.push_back({{"log", SeccompRule{}}, logged.front().route, logged.front().runner});
        for (const std::string& call :
             Variation(target_, logged, logged.size() - 1)
                 .logged_calls({.list = SeccompRule::List::allow, .calls = harmless_calls()})) {
            brief.calls[call] = "its life";
        }
        found_.seccomp = brief_.profile;
        // The kernel may log nothing, and the refusals then say what is missing.
        for (std::size_t known = SIZE_MAX;
             std::exchange(known, brief.calls.size()) != brief.calls.size();) {
            const SeccompRule wanted =
                std::get<SeccompRule>(general_filter(brief, syscall_groups())->rule);
            write_durably(brief_.profile,
                          oci_seccomp_profile(rule_for(profile_within(*filters, wanted))));
            if (passes(found_)) {
                return true;
            }
            for (const Impairment& each : last_.why.impairments) {
                if (each.kind == Impairment::Kind::filtered_call) {
                    brief.calls.try_emplace(each.name, "its life");
                }
            }
        }
        leave_out(name_of(LayerId::seccomp), last_need());
        return false;
    }

    EngineUnderTest& target_;
    const ApplicationBrief& brief_;
    Tightening& report_;
    Hardening found_;
    Additions additions_;
    bool is_pod_;
    /// What its own file gives it, which is all that it may be given back.
    std::set<Grant> granted_;
    std::optional<std::pair<Threads, ProbeRun>> defaults_;
    /// Whether it gets the engine's default profiles, with additions, in the place of none.
    bool adds_calls_ = false;
    bool adds_rules_ = false;
    /// Of its first process, with no hardening.
    Threads threads_;
    CapabilitySet had_ = 0;
    bool narrows_filter_ = false;
    /// Whether CAP_DAC_READ_SEARCH may stand in for CAP_DAC_OVERRIDE.
    bool may_read_anything_ = false;
    bool has_all_capabilities_ = false;
    bool has_guessed_ = false;
    /// Of the last trial.
    Subject subject_;
    Verdict last_;
};

} // namespace

std::optional<LeastForApplication>
least_for_application(EngineUnderTest& target, const ApplicationBrief& brief, Tightening& report) {
    return ApplicationSearch(target, brief, report).run();
}

} // namespace stackrig
