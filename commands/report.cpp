#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "commands/report_files.hpp"
#include "reports/markdown.hpp"
#include "results/merge.hpp"

namespace stackrig {
namespace {

struct ReportOptions {
    std::string results;
    /// The files to write. With none, Markdown is printed.
    std::string markdown;
    ReportFiles files;
};

FlagTable report_flags(ReportOptions& options) {
    FlagTable flags{
        {.name = "RESULTS",
         .target = &options.results,
         .help = "A file that --json wrote",
         .required = true},
        {.name = "--markdown",
         .target = &options.markdown,
         .value_name = "FILE",
         .help = "Write Markdown; the default is to print it",
         .path = Flag::Path::local},
    };
    append(flags, options.files.flags());
    return flags;
}

ExitCode report_command(const ReportOptions& options) {
    const Results results = read_results(options.results);
    check_writable(options.markdown);
    check_distinct({options.results, options.markdown});
    options.files.check({options.results, options.markdown});
    auto writers = options.files.writers(results);
    if (!options.markdown.empty() || !options.files.any()) {
        writers.emplace_back([&] {
            write_output(options.markdown.empty() ? "-" : options.markdown,
                         markdown_view(with_disagreements_apart(results)));
        });
    }
    return attempt_all(writers);
}

} // namespace

Subcommand report_subcommand() {
    return with_options("report", "Turn a results file into Markdown, HTML, JUnit XML or SARIF",
                        report_flags, report_command);
}

} // namespace stackrig
