#include "matrices/container_check.hpp"

#include "matrices/check.hpp"
#include "matrices/container_draft.hpp"
#include "matrices/routing.hpp"
#include "policies/containers/application.hpp"
#include "runners/placement.hpp"
#include "search/application_account.hpp"

namespace stackrig {
namespace {

/// A profile of a file's own takes the place of the engine's, and may allow more.
bool is_a_profile(const Placement& placement) {
    const auto& [policy, route, runner] = placement;
    return policy.origin.is_a_containers() &&
           has(std::array{LayerId::seccomp, LayerId::apparmor, LayerId::selinux}, policy.layer());
}

bool has_baseline(EngineUnderTest& target) {
    return !target.available() || !target.baseline(target.launcher_for({})).fault;
}

/// The first of the engines whose baseline passes, or else the first of all.
std::unique_ptr<EngineUnderTest> first_that_runs(Rig& rig, const std::vector<Engine>& engines,
                                                 Runner launcher) {
    auto first = std::make_unique<EngineUnderTest>(rig, engines.front(), launcher);
    for (std::size_t next = 1; next < engines.size() && !has_baseline(*first); ++next) {
        auto other = std::make_unique<EngineUnderTest>(rig, engines[next], launcher);
        const auto can_stand = [&](const Placement& each) {
            return other->can_try(each).has_value();
        };
        if (std::ranges::all_of(engines[next].standing, can_stand) && has_baseline(*other)) {
            return other;
        }
    }
    return first;
}

/// For the user's workload in the rig's own container, which may need what the file grants.
std::unique_ptr<EngineUnderTest> workload_target(Rig& rig, const Plan& plan, const Stack& stack) {
    const EnginePlan& own = plan.engines.front();
    const Application& application = *own.engine.application;
    std::vector<Engine> engines{own.engine};
    const Placement* home = first_that(
        stack, [](const Placement& each) { return each.policy.origin.is_a_containers(); });
    if (home != nullptr && !plan.options.workload.command.empty()) {
        Engine granted = own.engine;
        if (!application.grants.empty()) {
            const OtherSetting all{
                .key = "grants", .value = {}, .place = {}, .lines = application.grants};
            granted.standing = {{{"grants", SettingsRule{{all}}, {}, {application.form}},
                                 home->route,
                                 home->runner}};
            engines.push_back(granted);
        }
        if (std::ranges::any_of(stack, is_a_profile)) {
            append(granted.standing, filtered(stack, is_a_profile));
            engines.push_back(granted);
        }
    }
    return first_that_runs(rig, engines, own.launcher);
}

/// The file's fields on the rig's own container, with the default workload. That need not run under
/// a limit or a profile that was made for the application, and whose losses its own check has seen.
Plan plan_for_grants(Plan plan, const Stack& standing) {
    const Strings& grants = plan.engines.front().engine.application->grants;
    // This capability opens nothing new only under a filter.
    const bool needs_filter = contains(upper_case(join(grants, " ")), "DAC_READ_SEARCH");
    std::erase_if(plan.policies, [&](const Policy& each) {
        const LayerId id = each.layer();
        return has(std::array{LayerId::seccomp, LayerId::apparmor, LayerId::selinux,
                              LayerId::pids_max},
                   id) &&
               !has_layer(standing, id) && (id != LayerId::seccomp || !needs_filter);
    });
    // Once named, it no longer stands for any code, which the application has shown it need not.
    plan.options.workload = Workload{}.or_default();
    plan.options.image.clear();
    plan.options.image_archives.clear();
    plan.options.rootfs.clear();
    plan.options.cause_time = {};
    return plan;
}

bool is_privileged(const EngineUnderTest& target) {
    return grants_of(*target.engine().application).contains(Grant::privilege);
}

/// Nothing unless the application fails with no stack, and something shows why.
std::optional<Finding> lacks_of(EngineUnderTest& target, const Plan& plan) {
    const Application& application = *target.engine().application;
    if (has_baseline(target) || is_privileged(target) ||
        application.form == Origin::Form::oci_config) {
        return std::nullopt;
    }
    const Start& failed = target.evidence().launches.at(0).starts.back();
    const bool was_refused =
        failed.events && std::ranges::any_of(failed.events->refusals, [](const Refusal& each) {
            return each.met == Refusal::Met::at_work;
        });
    if (!was_refused || plan.options.cause_time == Milliseconds{} ||
        plan.request.policies.size() > 1) {
        return std::nullopt;
    }
    const Strings lacks = what_it_lacks(
        target.rig(), plan, application.form == Origin::Form::quadlet ? "" : application.name);
    return lacks.empty() ? std::nullopt : std::optional(Finding{Finding::Kind::lacks, {}, lacks});
}

/// The plan, with settings for what restricts the application's baseline too.
Plan with_restrictions(Plan plan) {
    Engine& engine = plan.engines.front().engine;
    const auto [application, lacks, promised] = loosened(*engine.application);
    engine.loosened = std::make_shared<const Application>(application);
    const auto is_own = [](const Policy& each) { return each.origin.is_a_containers(); };
    if (const auto own = std::ranges::find_if(plan.other_settings, is_own);
        own != plan.other_settings.end()) {
        append(std::get<SettingsRule>(own->rule).settings, lacks);
    } else if (!lacks.empty()) {
        plan.other_settings.push_back({application.file.filename(),
                                       SettingsRule{lacks},
                                       {application.file},
                                       {application.form}});
    }
    return plan;
}

} // namespace

bool runs_application(const Plan& plan) {
    const auto& application = plan.engines.front().engine.application;
    if (application == nullptr || application->document.empty() || plan.request.fields_only) {
        return false;
    }
    return application->form != Origin::Form::oci_config ||
           (plan.options.workload.command.empty() && plan.options.rootfs.empty());
}

void count_absent_mounts_as_made(Plan& plan) {
    for (Policy& policy : plan.other_settings) {
        for (OtherSetting& each : std::get<SettingsRule>(policy.rule).settings) {
            each.kind = each.absent_source.empty() ? each.kind : OtherSetting::Kind::confines;
        }
    }
}

Stack stack_for_application(const Plan& plan) {
    Stack stack = deployed_stack(plan, SeveralRoutes::refuse);
    for (Placement& placement : stack) {
        if (placement.route.wraps_launch()) {
            throw InputError(placement.policy.name +
                             ": an application is not launched under a "
                             "policy of its engine's; check that by itself, or give --fields-only");
        }
        placement.policy.origin.application = plan.engines.front().engine.application;
        auto* others = std::get_if<SettingsRule>(&placement.policy.rule);
        if (others != nullptr && placement.policy.origin.is_a_containers()) {
            for (OtherSetting& each : others->settings) {
                each.lines = each.hardens ? each.lines : Strings{};
            }
        }
    }
    return stack;
}

std::unique_ptr<EngineUnderTest> application_target(Rig& rig, const Engine& engine,
                                                    const Stack& stack) {
    std::vector<Engine> engines{engine};
    engines[0].shape = Engine::Shape::application;
    engines[0].name = printable(engine.application->name);
    if (std::ranges::any_of(stack, is_a_profile)) {
        engines.emplace_back(engines[0]).standing = filtered(stack, is_a_profile);
    }
    for (const Rule& rule : rules_in(stack)) {
        const auto* others = std::get_if<SettingsRule>(&rule);
        if (others != nullptr && std::ranges::any_of(others->settings, &OtherSetting::sets_user)) {
            engines.emplace_back(engines[0]).baseline_lacks_user = true;
        }
    }
    return first_that_runs(rig, engines, Runner::direct);
}

std::vector<Cell> check_application(EngineUnderTest& target, const Plan& plan, const Stack& stack) {
    std::vector<Cell> cells = check_stack(target, plan.engines.front(), stack);
    Findings& origin = cells.at(0).trials.at(0).origin;
    const bool has_run = target.engine().shape == Engine::Shape::application && target.available();
    origin.push_back(has_run ? target.application_test()
                             : Finding{Finding::Kind::application_not_run,
                                       {},
                                       {printable(target.engine().application->name)}});
    if (const Strings refused = has_run && has_baseline(target) && !is_privileged(target)
                                    ? refused_sandbox_calls(target.evidence())
                                    : Strings{};
        !refused.empty()) {
        origin.push_back({Finding::Kind::sandbox_may_be_off, {}, refused});
    }
    return cells;
}

void explain_failure_at_defaults(Plan plan, const std::string& name) {
    with_plan(plan, Measurement::check, [&](Rig& rig, Results&) {
        Engine engine = plan.engines.front().engine;
        engine.application = load_container(plan.request.policies, name).application;
        engine.is_searched = true;
        const auto target = application_target(rig, engine, {});
        if (const auto found = lacks_of(*target, plan)) {
            throw Error(printable(target->engine().name +
                                  " fails at its engine's defaults, where it lacks " +
                                  join(found->values, "; ")));
        }
    });
}

MeasureResult check_container(Plan plan, const std::string& name) {
    const bool runs = runs_application(plan);
    if (runs && plan.request.cause_time < 0) {
        // Each step of a search starts the application, and waits until it is healthy.
        plan.options.cause_time = Seconds{300};
    }
    Engine& engine = plan.engines.front().engine;
    const Application& application = *engine.application;
    const Plan restricted = runs ? with_restrictions(plan) : plan;
    const Stack stack =
        runs ? stack_for_application(restricted) : deployed_stack(plan, SeveralRoutes::refuse);
    engine.name = name.empty() ? engine.name : name;
    Stack standing;
    MeasureResult measured = with_plan(plan, Measurement::check, [&](Rig& rig, Results& results) {
        const auto target = runs ? application_target(rig, restricted.engines.front().engine, stack)
                                 : workload_target(rig, plan, stack);
        results.cells = check_application(*target, plan, stack);
        if (const auto lacks = runs ? lacks_of(*target, plan) : std::nullopt) {
            results.cells[0].trials[0].origin.push_back(*lacks);
        }
        results.hosts[0].engines = {target->finish(results.cells)};
        standing = target->engine().standing;
    });
    if (measured.failures.empty() && (!standing.empty() || (runs && !application.grants.empty()))) {
        engine.name = "the container of " + printable(application.name);
        const MeasureResult granted = check(plan_for_grants(plan, standing), Measurement::check);
        join_results(measured.results, granted.results);
        measured.failures = granted.failures;
    }
    return measured;
}

} // namespace stackrig
