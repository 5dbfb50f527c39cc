#include "commands/subcommand.hpp"

#include "commands/measuring.hpp"
#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "matrices/tighten.hpp"
#include "policies/import.hpp"
#include "reports/explanation.hpp"
#include "reports/reasons.hpp"
#include "reports/terminal.hpp"
#include "reports/tightening.hpp"
#include "results/grading.hpp"

#include <algorithm>

namespace stackrig {
namespace {

struct TightenOptions : MeasureOptions {
    std::string out;
    int sandboxes = 1;
    bool exact = false;
    std::string extend;
    bool dry_run = false;
};

FlagTable tighten_flags(TightenOptions& options) {
    return measuring_flags(options, {
                                        {.name = "--out",
                                         .target = &options.out,
                                         .value_name = "DIR",
                                         .help = "A new directory for the files",
                                         .reach = Flag::Reach::other_hosts,
                                         .path = Flag::Path::whole,
                                         .required = true},
                                        {.name = "--sandboxes",
                                         .target = &options.sandboxes,
                                         .value_name = "N",
                                         .help = "How many share a pids limit",
                                         .reach = Flag::Reach::other_hosts,
                                         .range = Flag::Range{1, 100000}},
                                        {.name = "--exact",
                                         .target = &options.exact,
                                         .help = "Allow only what the workload did",
                                         .reach = Flag::Reach::other_hosts},
                                        {.name = "--extend",
                                         .target = &options.extend,
                                         .value_name = "POLICY",
                                         .help = "Widen an earlier result for this workload",
                                         .reach = Flag::Reach::other_hosts,
                                         .path = Flag::Path::whole},
                                        {.name = "--dry-run",
                                         .target = &options.dry_run,
                                         .help = "Say what would be restarted; change nothing",
                                         .reach = Flag::Reach::other_hosts},
                                    });
}

void check_sandboxes(const Plan& plan, int sandboxes) {
    for (const CellPlan& cell : plan.engines.front().cells) {
        if (cell.layer == LayerId::pids_max &&
            std::ranges::any_of(cell.routes, [](const Candidates& each) {
                return each.front().route.kind->shares_limits();
            })) {
            return;
        }
    }
    if (sandboxes > 1) {
        throw InputError("--sandboxes sizes a pids limit that sandboxes share, and none of the "
                         "chosen layers and routes gives one; leave the flag out");
    }
}

/// Reads an earlier result from its directory or any of its policy files, and adds those to the
/// plan's.
EarlierPolicy read_earlier(const fs::path& given, Plan& plan) {
    if (!is_present(given)) {
        throw InputError("--extend " + given.string() +
                         ": there is no such file; name the policy.toml of an earlier result");
    }
    const bool is_folder = fs::is_directory(given);
    const fs::path folder = is_folder ? given : fs::absolute(given).parent_path();
    // The layers of a result are whole only in its policy file, and the settings are in a drop-in.
    const bool is_result = is_folder || given.filename() == "policy.toml" ||
                           (given.extension() == ".conf" && is_present(folder / "policy.toml"));
    const fs::path file = is_result ? folder / "policy.toml" : given;
    PolicyFile earlier = load_policies({file});
    append(plan.files, earlier.attachments);
    plan.files.push_back(file);
    for (const fs::path& other : is_result ? list_directory(folder) : std::vector<fs::path>{}) {
        if (other.extension() == ".conf" &&
            (other.filename() == "drop-in.conf" || !unit_of(other).empty())) {
            plan.files.push_back(other);
            std::ranges::copy_if(
                load_policies({other}).policies, std::back_inserter(earlier.policies),
                [](const Policy& each) { return each.layer() == LayerId::settings; });
        }
    }
    return EarlierPolicy(earlier.policies);
}

/// Leaves the search's report in the folder, whatever came of its last check.
MeasureResult tighten_here(const Plan& plan, const SearchOptions& brief, const fs::path& folder) {
    std::optional<Tightening> found;
    MeasureResult measured = tighten(plan, brief, folder, found);
    if (found && !found->kept.empty()) {
        write_durably(folder / "report.txt", tightening_view(*found, folder));
    } else if (found && !measured.failures.empty()) {
        std::rethrow_exception(measured.failures.front());
    } else if (found) {
        throw Error(found->obstacle
                        ? "cannot tighten " + found->engine + ": " + reason_text(*found->obstacle)
                        : "no layer could be added, so nothing was written.\n" +
                              tightening_view(*found, folder));
    }
    return measured;
}

ExitCode tighten_command(const TightenOptions& options) {
    const Invocation invocation = invocation_of(Measurement::tighten, options, tighten_flags);
    Plan plan = plan_for(options, invocation);
    require_one_stack(plan, "tighten");
    check_sandboxes(plan, options.sandboxes);
    if (const Engine& engine = plan.engines.front().engine;
        engine.shape == Engine::Shape::service && !engine.user.empty()) {
        throw InputError("`tighten` learns only for the system's services, since a user's manager "
                         "cannot apply most settings; write a drop-in, and `check` it");
    }
    check_empty_folder(options.out);
    check_distinct({options.out, options.json});
    if (options.hosts.size() > 1) {
        throw InputError("`tighten` learns on one host; give --host once");
    }
    const LabSystem system = one_lab_system(options.lab_system, "tighten", plan);
    const SearchOptions brief{options.exact, options.sandboxes,
                              options.extend.empty() ? EarlierPolicy()
                                                     : read_earlier(options.extend, plan)};
    if (options.dry_run) {
        print(dry_run_text(plan, options, invocation, [&] {
            return estimate_view(estimate_tightening(plan, brief), plan.engines.front().engine.name,
                                 plan.options.allow_restart);
        }));
        return ExitCode::measured;
    }
    if (plan.request.delegated) {
        return answer_caller(tighten_here(plan, brief, options.out));
    }
    MeasureResult measured;
    if (options.hosts.empty()) {
        measured = options.uses_lab() ? tighten_in_lab(invocation, plan, system, options.out)
                                      : tighten_here(plan, brief, options.out);
    } else {
        measured = tighten_on_host(invocation, plan, options.hosts.front(), options.out);
    }
    put_into_words(measured.results);
    const Results& results = measured.results;
    const fs::path report = fs::path(options.out) / "report.txt";
    // A search that an undo cut short has left no report.
    const auto found = read_file(report);
    const auto view = [&] {
        return (found ? printable(*found) + "\n" : "") + check_view(results, true);
    };
    ExitCode code =
        worse_of(deliver_with_reports(results, options, view), exit_for(grade_of(results)));
    if (found) {
        // Whoever deploys the files may never have seen the terminal, with the last check's
        // warnings.
        code = worse_of(code, attempt_all({[&] { write_durably(report, view()); }}));
    }
    return worse_of(code, report_failures(measured.failures));
}

} // namespace

Subcommand tighten_subcommand() {
    return with_options("tighten", "Find the tightest stack that works, and write it out",
                        tighten_flags, tighten_command);
}

} // namespace stackrig
