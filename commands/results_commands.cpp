#include "commands/commands.hpp"
#include "commands/output.hpp"
#include "results/changes.hpp"
#include "results/merge.hpp"
#include "results/reports/changes.hpp"
#include "results/reports/explanation.hpp"
#include "results/reports/html.hpp"
#include "results/reports/junit.hpp"
#include "results/reports/markdown.hpp"
#include "results/reports/terminal.hpp"

#include <algorithm>

namespace stackrig {

ExitCode explain_command(const std::string& file, const std::string& engine,
                         const std::string& layer) {
    print(explanation(with_disagreements_apart(read_results(file)), engine, layer));
    return ExitCode::measured;
}

ExitCode report_command(const ReportOptions& options) {
    const Results results = with_disagreements_apart(read_results(options.results));
    check_writable(options.markdown);
    check_writable(options.junit);
    check_writable(options.html);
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

ExitCode merge_command(const Strings& files, const std::string& json) {
    check_writable(json);
    std::vector<Results> runs;
    std::ranges::transform(files, std::back_inserter(runs), read_results);
    const Results results = merge_results(runs);
    deliver(results, json, matrix_view(with_disagreements_apart(results), wants_colour()));
    return ExitCode::measured;
}

ExitCode diff_command(const std::string& before, const std::string& after) {
    const Results old = read_results(before);
    const Results now = read_results(after);
    print(changes_view(old, now));
    return std::ranges::any_of(changes_between(old, now), &Change::worse)
               ? ExitCode::expectation_failed
               : ExitCode::measured;
}

} // namespace stackrig
