#include "commands/output.hpp"
#include "commands/subcommand.hpp"
#include "reports/changes.hpp"
#include "reports/explanation.hpp"
#include "reports/formats.hpp"
#include "reports/listing.hpp"
#include "reports/terminal.hpp"
#include "reports/verdicts.hpp"
#include "results/changes.hpp"
#include "results/grading.hpp"
#include "results/merge.hpp"

#include <algorithm>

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
        Flag{"RESULTS", &options.results, "", "A file that --json wrote"}.with(&Flag::required,
                                                                               true),
        {"--markdown", &options.markdown, "FILE", "Write Markdown; the default is to print it",
         Path::local},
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

struct DiffOptions {
    std::string before;
    std::string after;
};

FlagTable diff_flags(DiffOptions& options) {
    return {
        Flag{"BEFORE", &options.before, "", "A file that --json wrote"}.with(&Flag::required, true),
        Flag{"AFTER", &options.after, "", "Another"}.with(&Flag::required, true),
    };
}

ExitCode diff_command(const DiffOptions& options) {
    const Results old = read_results(options.before);
    const Results now = read_results(options.after);
    const Changes changes = changes_between(old, now);
    print(changes_view(old, now, changes));
    return exit_for(grade_of(changes));
}

struct ExplainOptions {
    std::string results;
    std::string engine;
    std::string layer;
};

FlagTable explain_flags(ExplainOptions& options) {
    return {
        Flag{"RESULTS", &options.results, "", "A file that --json wrote"}.with(&Flag::required,
                                                                               true),
        Flag{"ENGINE", &options.engine, "", "The cell's engine"}.with(&Flag::required, true),
        Flag{"LAYER", &options.layer, "", "The cell's layer"}.with(&Flag::required, true),
    };
}

ExitCode explain_command(const ExplainOptions& options) {
    print(explanation(with_disagreements_apart(read_results(options.results)), options.engine,
                      options.layer));
    return ExitCode::measured;
}

struct MergeOptions {
    Strings files;
    std::string json;
};

FlagTable merge_flags(MergeOptions& options) {
    return {
        Flag{"RESULTS", &options.files, "", "Files that --json wrote"}.with(&Flag::required, true),
        {"--json", &options.json, "FILE", "Write them as one", Path::local},
    };
}

std::string runs_view(const Results& results) {
    const Strings places = disagreements(results);
    return matrix_view(with_disagreements_apart(results), terminal_style(false)) +
           (places.empty() ? "" : wrapped("", "The runs disagree on " + join(places, ", ") + "."));
}

ExitCode merge_command(const MergeOptions& options) {
    check_writable(options.json);
    std::vector<Results> runs = mapped(options.files, read_results);
    const Results results = merge_results(runs);
    const ExitCode delivered = deliver(results, options.json, [&] {
        return (is_audit(results) ? audit_view(results) + audit_policy_view(results)
                                  : runs_view(results)) +
               verdicts_view(results);
    });
    return worse_of(delivered, exit_for(grade_of(results)));
}

} // namespace

std::vector<Subcommand> results_subcommands() {
    std::vector<Subcommand> all{
        with_options("explain", "Show the evidence for one cell", explain_flags, explain_command),
        with_options("report", "Turn a results file into Markdown, HTML, JUnit XML or SARIF",
                     report_flags, report_command),
        with_options("diff", "Show what changed between two results files", diff_flags,
                     diff_command),
        with_options("merge", "Join results files, keeping cells that disagree apart", merge_flags,
                     merge_command)};
    for (Subcommand& each : all) {
        each.only_reads = true;
    }
    return all;
}

} // namespace stackrig
