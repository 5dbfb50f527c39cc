#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "reports/audit.hpp"
#include "reports/listing.hpp"
#include "reports/terminal.hpp"
#include "reports/verdicts.hpp"
#include "results/grading.hpp"
#include "results/merge.hpp"

#include <algorithm>

namespace stackrig {
namespace {

struct MergeOptions {
    Strings files;
    std::string json;
};

FlagTable merge_flags(MergeOptions& options) {
    return {
        {.name = "RESULTS",
         .target = &options.files,
         .help = "Files that --json wrote",
         .required = true},
        {.name = "--json",
         .target = &options.json,
         .value_name = "FILE",
         .help = "Write them as one",
         .path = Flag::Path::local},
    };
}

std::string runs_view(const Results& results) {
    const Strings places = disagreements(results);
    return matrix_view(with_disagreements_apart(results), terminal_style(false)) +
           (places.empty() ? "" : wrapped("", "The runs disagree on " + join(places, ", ") + "."));
}

ExitCode merge_command(const MergeOptions& options) {
    check_writable(options.json);
    std::vector<Results> runs;
    std::ranges::transform(options.files, std::back_inserter(runs), read_results);
    const Results results = merge_results(runs);
    const ExitCode delivered = deliver(results, options.json, [&] {
        return (is_audit(results) ? audit_view(results) + audit_policy_view(results)
                                  : runs_view(results)) +
               verdicts_view(results);
    });
    return worse_of(delivered, exit_for(grade_of(results)));
}

} // namespace

Subcommand merge_subcommand() {
    return with_options("merge", "Join results files, keeping cells that disagree apart",
                        merge_flags, merge_command);
}

} // namespace stackrig
