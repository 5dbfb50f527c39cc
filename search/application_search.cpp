#include "search/application_search.hpp"

#include "host/progress.hpp"
#include "judge/least.hpp"
#include "layers/capabilities.hpp"
#include "layers/filter_profile.hpp"
#include "policies/policy_file.hpp"
#include "runners/placement.hpp"
#include "search/easing.hpp"
#include "search/general_filter.hpp"
#include "search/proposer.hpp"
#include "search/variation.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

constexpr int most_guesses = 16;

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
    ApplicationSearch(EngineUnderTest& target, const Stack& own, Hardening start,
                      const StackOfHardening& stack_of, const fs::path& profile, Tightening& report)
        : target_(target), own_(own), stack_of_(stack_of), profile_(profile), report_(report),
          found_(std::move(start)),
          is_pod_(target.engine().application->form == Origin::Form::pod) {
        for (const Attempt& run : target.baseline(Runner::direct).runs) {
            append(threads_, run.settled_threads());
        }
        for (const Thread& thread : threads_) {
            had_ |= thread.capabilities.bounding;
        }
        const auto is_unconfined = [](const std::string& line) {
            return contains(lower_case(line), "seccomp") &&
                   contains(lower_case(line), "unconfined");
        };
        narrows_filter_ = !has_layer(own, LayerId::seccomp) &&
                          std::ranges::none_of(target.engine().application->grants, is_unconfined);
        may_read_anything_ =
            narrows_filter_ && !is_pod_ && (had_ & capability_named("DAC_OVERRIDE").value()) != 0;
    }

    std::optional<Hardening> run() {
        limit_tasks();
        if (!relax_until_it_passes()) {
            return std::nullopt;
        }
        take_needless_capabilities();
        if (narrows_filter_ && !narrow_filter()) {
            found_.seccomp.clear();
            // Without the filter, this one could open a file by its handle.
            if (auto lesser = found_.capabilities.extract("CAP_DAC_READ_SEARCH")) {
                found_.capabilities.try_emplace("CAP_DAC_OVERRIDE", lesser.mapped());
            }
        }
        describe();
        return found_;
    }

private:
    bool passes(const Hardening& hardening) {
        const Standard once{
            .accepted = target_.options().accepted,
            .claims = {Claim::first_start, Claim::restart, Claim::no_deaths, Claim::no_refusals},
            .confirm = Standard::Confirm::nothing,
            .closes = false,
            .blames = false};
        const Stack stack = stack_of_(hardening);
        for (const Placement& each : stack) {
            if (const auto possible = target_.can_try(each); !possible) {
                throw Error("cannot tighten " + target_.engine().name + ": " + possible.error());
            }
        }
        subject_ = target_.subject_of(stack);
        const Judgement judged = target_.ask(subject_, once);
        last_ = judged.verdicts.front();
        return survives(judged);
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
            found_.writable.clear();
            leave_out("read-only root", need);
        }
    }

    /// Whether the refusal has asked for anything new.
    bool answer(const Impairment& refused, const Hardening& tried) {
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
            if ((is_had || (is_lesser && may_read_anything_)) &&
                !tried.capabilities.contains(name)) {
                found_.capabilities.try_emplace(name, need_for(refused));
                return true;
            }
        }
        return false;
    }

    bool relax_until_it_passes() {
        for (int guess = 0; !passes(found_); ++guess) {
            progress(target_.engine().name + ": giving back what it needs");
            const Hardening tried = found_;
            bool has_changed = false;
            for (const Impairment& each :
                 guess < most_guesses ? last_.why.impairments : Impairments{}) {
                has_changed = answer(each, tried) || has_changed;
            }
            if (has_changed) {
                continue;
            }
            // No refusal says why it fails.
            if (!std::exchange(has_all_capabilities_, true)) {
                for (const std::string& name : capability_names(had_)) {
                    found_.capabilities.try_emplace(name, last_need());
                }
            } else if (found_.has_read_only_root) {
                give_up_read_only_root(last_need());
            } else if (std::exchange(found_.has_no_new_privs, false)) {
                leave_out(name_of(LayerId::no_new_privs), last_need());
            } else {
                report_.obstacle = last_.why;
                return false;
            }
        }
        return true;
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
            progress(target_.engine().name + ": trying it without " + name);
            Hardening less = found_;
            less.capabilities.erase(name);
            if (passes(less)) {
                found_ = less;
            } else {
                found_.capabilities[name] = last_need(name);
            }
        }
    }

    void limit_tasks() {
        if (is_pod_ || has_layer(own_, LayerId::pids_max)) {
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
        if (is_pod_) {
            found_.seccomp = "RuntimeDefault";
            return passes(found_) || (leave_out(name_of(LayerId::seccomp), last_need()), false);
        }
        const auto& filters = threads_.front().filters;
        if (!filters || filters->empty()) {
            return false;
        }
        FilterBrief brief;
        Stack logged = stack_of_(found_);
        logged.push_back({{"log", SeccompRule{}}, logged.front().route, logged.front().runner});
        for (const std::string& call :
             Variation(target_, logged, logged.size() - 1)
                 .logged_calls({.list = SeccompRule::List::allow, .calls = harmless_calls()})) {
            brief.calls[call] = "its life";
        }
        found_.seccomp = profile_;
        // The kernel may log nothing, and the refusals then say what is missing.
        for (std::size_t known = SIZE_MAX;
             std::exchange(known, brief.calls.size()) != brief.calls.size();) {
            const SeccompRule wanted =
                std::get<SeccompRule>(general_filter(brief, syscall_groups())->rule);
            write_durably(profile_,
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

    void describe() {
        const auto keep = [&](bool is_kept, const std::string& name, const std::string& summary) {
            add_once(report_.names, name);
            if (is_kept) {
                report_.kept.push_back({name, target_.engine().name, summary});
            }
        };
        const auto listed = [](const auto& grants) {
            return join(
                mapped(grants,
                       [](const auto& each) { return each.first + ", for " + each.second; }),
                "; ");
        };
        keep(true, name_of(LayerId::cap_drop),
             found_.capabilities.empty() ? "it needs none"
                                         : "it needs " + listed(found_.capabilities));
        keep(found_.has_read_only_root, "read-only root",
             found_.writable.empty() ? "it writes only to its volumes"
                                     : "it writes to " + listed(found_.writable));
        keep(found_.has_no_new_privs, name_of(LayerId::no_new_privs), "set");
        keep(found_.pids_limit.has_value(), name_of(LayerId::pids_max),
             found_.pids_limit ? std::to_string(found_.pids_limit->first) : "");
        keep(!found_.seccomp.empty(), name_of(LayerId::seccomp),
             is_pod_ ? "the runtime's default"
                     : "the engine's own, less the groups of calls that it did not use");
    }

    EngineUnderTest& target_;
    const Stack& own_;
    const StackOfHardening& stack_of_;
    const fs::path& profile_;
    Tightening& report_;
    Hardening found_;
    bool is_pod_;
    /// Of its first process, with no hardening.
    Threads threads_;
    CapabilitySet had_ = 0;
    bool narrows_filter_ = false;
    /// Whether CAP_DAC_READ_SEARCH may stand in for CAP_DAC_OVERRIDE.
    bool may_read_anything_ = false;
    bool has_all_capabilities_ = false;
    /// Of the last trial.
    Subject subject_;
    Verdict last_;
};

} // namespace

std::optional<Hardening> least_for_application(EngineUnderTest& target, const Stack& own,
                                               const Hardening& start,
                                               const StackOfHardening& stack_of,
                                               const fs::path& profile, Tightening& report) {
    return ApplicationSearch(target, own, start, stack_of, profile, report).run();
}

} // namespace stackrig
