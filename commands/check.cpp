#include "commands/subcommand.hpp"

#include "commands/container_plans.hpp"
#include "commands/output.hpp"
#include "engines/binaries.hpp"
#include "layers/layer.hpp"
#include "matrices/check.hpp"
#include "matrices/container_check.hpp"
#include "matrices/routing.hpp"
#include "policies/containers/application.hpp"
#include "reports/explanation.hpp"
#include "reports/listing.hpp"
#include "reports/terminal.hpp"
#include "reports/verdicts.hpp"
#include "results/grading.hpp"
#include "results/merge.hpp"

#include <algorithm>
#include <unistd.h>

namespace stackrig {
namespace {

struct CheckOptions : MeasureOptions {
    bool dry_run = false;
};

FlagTable check_flags(CheckOptions& options) {
    FlagTable flags = measuring_flags(
        options,
        {{"--strict", &options.request.strict, "", "Exit 3 if a setting cannot be read back",
          Path::none, Reach::results},
         {"--fields-only", &options.request.fields_only, "",
          "Try a file's security fields, and not its application", Path::none, Reach::results},
         {"--dry-run", &options.dry_run, "", "Say what would be tried; launch nothing", Path::none,
          Reach::other_hosts}});
    std::ranges::find(flags, "--policy", &Flag::name)->required = true;
    return flags;
}

std::string checks_view(const std::vector<Results>& answers, const Results& all, bool verbose) {
    return join(mapped(answers, [&](const Results& each) { return check_view(each, verbose); }),
                "\n") +
           (answers.size() > 1 ? verdicts_view(all) : "");
}

/// A file of containers has a plan for each, and any other check has one.
struct CheckPlans {
    std::vector<Plan> plans;
    /// The containers that have no security field.
    Strings unhardened;
};

void require_no_substitute(const Plan& plan) {
    const Request& request = plan.request;
    const Application& application = *plan.engines.front().engine.application;
    const bool has_other_image = std::ranges::any_of(request.images, [&](const std::string& each) {
        return !has(plan.options.image_archives, each) && !has(application.images, each);
    });
    for (const auto& [flag, is_given] :
         {std::pair{"--engine-arg", changes_launch(plan)},
          {"--concurrent", request.concurrent > 1},
          {"--rootfs", !request.rootfs.empty()},
          {"--load", !request.load.empty()},
          {"--image, which is no archive from `docker save`,", has_other_image}}) {
        if (is_given) {
            throw InputError(std::string(flag) + " would launch something else than " +
                             application.file.string() +
                             " says; leave it out, or add --fields-only");
        }
    }
}

CheckPlans plans_for(const CheckOptions& options, const Invocation& invocation) {
    const Request& request = options.request;
    const Strings names = request.container.empty() ? containers_of(request.policies) : Strings{};
    CheckPlans all;
    all.unhardened = filtered(names, [&](const std::string& name) {
        return load_container(request.policies, name).policies.empty();
    });
    Strings chosen = filtered(names, [&](const auto& name) { return !has(all.unhardened, name); });
    chosen = chosen.empty() ? Strings{names.empty() ? request.container : names[0]} : chosen;
    for (const std::string& name : chosen) {
        MeasureOptions one = options;
        one.request.container = name;
        Plan& plan = all.plans.emplace_back(plan_for(one, invocation, PolicyUse::together, true));
        require_one_stack(plan, "check");
        plan.request.container = request.container;
        plan.arguments = invocation.recorded(plan.request);
        if (runs_application(plan)) {
            require_no_substitute(plan);
        } else {
            count_absent_mounts_as_made(plan);
        }
    }
    return all;
}

MeasureResult check_each(const CheckPlans& all) {
    if (!all.plans.front().engines.front().engine.application) {
        return check(all.plans.front(), Measurement::check);
    }
    MeasureResult whole;
    for (auto plan = all.plans.begin(); plan != all.plans.end() && whole.failures.empty(); ++plan) {
        const std::string name = printable(plan->engines.front().engine.application->name);
        const MeasureResult one = check_container(*plan, all.plans.size() > 1 ? name : "");
        join_results(whole.results, one.results);
        whole.failures = one.failures;
    }
    if (!all.unhardened.empty()) {
        whole.results.cells.at(0).trials.at(0).origin.push_back(
            {Finding::Kind::unhardened, {}, all.unhardened});
        judge_again(whole.results);
    }
    return whole;
}

Section dry_run_section(const Plan& plan) {
    const Engine& engine = plan.engines.front().engine;
    const Application* application = engine.application.get();
    const bool runs = runs_application(plan);
    Section section{
        (application == nullptr ? "" : printable(application->name) + " on ") + engine.name, {}};
    const auto add = [&](const std::string& name, const char* fate, const std::string& words) {
        section.rows.push_back({name, fate, printable(words)});
    };
    if (runs) {
        add("application", "would run",
            "a private copy, from " +
                (application->images.empty() ? "its own root" : join(application->images, ", ")));
        for (const fs::path& path : application->written) {
            add("mount", "stand-in", path.string() + " is not written");
        }
        for (const std::string& each : application->shared) {
            add("not private", plan.options.allow_restart ? "allowed" : "refused",
                each + ", which needs --allow-restart or --lab");
        }
    } else {
        add("workload", "would run", plan.options.workload.or_default().command);
    }
    for (const auto& [policy, route, runner] : deployed_stack(plan, SeveralRoutes::refuse)) {
        const auto* others = std::get_if<SettingsRule>(&policy.rule);
        if (others == nullptr) {
            add(name_of(policy.layer()), "would apply",
                layer(policy.layer()).describe(policy.rule) + ", on " + route.name);
        }
        for (const OtherSetting& each :
             others == nullptr ? std::vector<OtherSetting>{} : others->settings) {
            const std::string value =
                application == nullptr ? each.value : application->without_secrets(each.value);
            add(each.key,
                each.kind == OtherSetting::Kind::impossible ? "cannot apply" : "would pass on",
                value.substr(0, 200) + " (" + each.place + ")");
        }
    }
    if (const auto met = check_needs(engine); !met) {
        add("this host", "cannot run it", met.error());
    }
    return section;
}

std::string dry_run_view(const CheckOptions& options, const Invocation& invocation) {
    const std::string head = "A dry run: nothing is launched, and nothing is checked.\n";
    try {
        const CheckPlans all = plans_for(options, invocation);
        return head + listing(mapped(all.plans, dry_run_section)) +
               (all.unhardened.empty()
                    ? ""
                    : wrapped("With no security field: ", join(all.unhardened, ", ")));
    } catch (const MissingTool& error) {
        return head + wrapped("Nothing could be applied: ", error.what());
    }
}

bool may_explain_failure(const CheckOptions& options) {
    const Request& request = options.request;
    return !request.fields_only && !options.dry_run && request.cause_time != 0 &&
           (geteuid() == 0 || options.uses_lab());
}

std::string first_container(const Request& request) {
    const Strings names = request.container.empty() ? containers_of(request.policies) : Strings{};
    return names.empty() ? request.container : names.front();
}

ExitCode check_command(const CheckOptions& given) {
    CheckOptions options = given;
    choose_usual_engine(options.request);
    const Invocation invocation = invocation_of(Measurement::check, options, check_flags);
    const bool has_application = application_form_in(options.request).has_value();
    if (options.request.fields_only && !has_application) {
        throw InputError("--fields-only has no effect, since no --policy describes containers; "
                         "leave the flag out");
    }
    const bool is_here = !options.uses_lab() && options.hosts.empty();
    if (options.dry_run && is_here && !options.request.delegated) {
        print(dry_run_view(options, invocation));
        return ExitCode::measured;
    }
    CheckPlans all;
    try {
        all = plans_for(options, invocation);
    } catch (const NoSecurityField&) {
        if (!may_explain_failure(options)) {
            throw;
        }
        all.plans = {plan_without_reading(options, invocation)};
        if (is_here) {
            explain_failure_at_defaults(all.plans[0], first_container(options.request));
            throw;
        }
    } catch (const MissingTool&) {
        if (is_here) {
            throw;
        }
        all.plans = {plan_without_reading(options, invocation)};
    }
    Plan plan = all.plans.front();
    std::optional<TemporaryFolder> images;
    if (has_application && !is_here) {
        pack_project(plan, images.emplace().path());
    }
    if (options.dry_run) {
        print(dry_run_text(plan, options, invocation,
                           [&] { return dry_run_view(options, invocation); }));
        return ExitCode::measured;
    }
    const auto here = [&] { return check_each(all); };
    return measure_and_deliver(plan, options, invocation, here, [&](const HostAnswers& hosts) {
        // A pass on one host says nothing of another, so every cell stays.
        const Results merged = merge_results(hosts.answers);
        const auto view = [&] { return checks_view(hosts.answers, merged, options.verbose); };
        return worse_of(deliver_with_reports(merged, options, view), exit_for(grade_of(merged)));
    });
}

} // namespace

Subcommand check_subcommand() {
    return with_options("check", "Try a policy's layers all together on one engine", check_flags,
                        check_command);
}

} // namespace stackrig
