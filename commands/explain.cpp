#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "reports/explanation.hpp"
#include "results/merge.hpp"

namespace stackrig {
namespace {

struct ExplainOptions {
    std::string results;
    std::string engine;
    std::string layer;
};

FlagTable explain_flags(ExplainOptions& options) {
    return {
        {.name = "RESULTS",
         .target = &options.results,
         .help = "A file that --json wrote",
         .required = true},
        {.name = "ENGINE",
         .target = &options.engine,
         .help = "The cell's engine",
         .required = true},
        {.name = "LAYER", .target = &options.layer, .help = "The cell's layer", .required = true},
    };
}

ExitCode explain_command(const ExplainOptions& options) {
    print(explanation(with_disagreements_apart(read_results(options.results)), options.engine,
                      options.layer));
    return ExitCode::measured;
}

} // namespace

Subcommand explain_subcommand() {
    return with_options("explain", "Show the evidence for one cell", explain_flags,
                        explain_command);
}

} // namespace stackrig
