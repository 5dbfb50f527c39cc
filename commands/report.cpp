#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "results/merge.hpp"
#include "results/reports/html.hpp"
#include "results/reports/junit.hpp"
#include "results/reports/markdown.hpp"

namespace stackrig {
namespace {

struct ReportOptions {
    std::string results;
    /// The files to write. With none, Markdown is printed.
    std::string markdown;
    std::string junit;
    std::string html;
};

FlagTable report_flags(ReportOptions& options) {
    return {
        {.name = "RESULTS",
         .target = &options.results,
         .help = "A file that --json wrote",
         .required = true},
        {.name = "--markdown",
         .target = &options.markdown,
         .value_name = "FILE",
         .help = "Write Markdown; the default is to print it",
         .path = Flag::Path::local},
        {.name = "--junit",
         .target = &options.junit,
         .value_name = "FILE",
         .help = "Write JUnit XML",
         .path = Flag::Path::local},
        {.name = "--html",
         .target = &options.html,
         .value_name = "FILE",
         .help = "Write one self-contained page",
         .path = Flag::Path::local},
    };
}

ExitCode report_command(const ReportOptions& options) {
    const Results results = with_disagreements_apart(read_results(options.results));
    check_writable(options.markdown);
    check_writable(options.junit);
    check_writable(options.html);
    check_distinct({options.results, options.markdown, options.junit, options.html});
    if (!options.html.empty()) {
        write_output(options.html, html_view(results));
    }
    if (!options.junit.empty()) {
        write_output(options.junit, junit_view(results));
    }
    if (!options.markdown.empty() || (options.junit.empty() && options.html.empty())) {
        write_output(options.markdown.empty() ? "-" : options.markdown, markdown_view(results));
    }
    return ExitCode::measured;
}

} // namespace

Subcommand report_subcommand() {
    return with_options("report", "Turn a results file into Markdown, JUnit XML or HTML",
                        report_flags, report_command);
}

} // namespace stackrig
