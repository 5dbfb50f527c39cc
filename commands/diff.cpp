#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "reports/changes.hpp"
#include "results/changes.hpp"

#include <algorithm>

namespace stackrig {
namespace {

struct DiffOptions {
    std::string before;
    std::string after;
};

FlagTable diff_flags(DiffOptions& options) {
    return {
        {.name = "BEFORE",
         .target = &options.before,
         .help = "A file that --json wrote",
         .required = true},
        {.name = "AFTER", .target = &options.after, .help = "Another", .required = true},
    };
}

ExitCode diff_command(const DiffOptions& options) {
    const Results old = read_results(options.before);
    const Results now = read_results(options.after);
    const Changes changes = changes_between(old, now);
    print(changes_view(old, now, changes));
    return exit_for(grade_of(changes));
}

} // namespace

Subcommand diff_subcommand() {
    return with_options("diff", "Show what changed between two results files", diff_flags,
                        diff_command);
}

} // namespace stackrig
