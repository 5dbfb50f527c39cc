#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "matrices/results/changes.hpp"
#include "matrices/views/changes.hpp"
#include "matrices/views/explanation.hpp"
#include "matrices/views/junit.hpp"
#include "matrices/views/markdown.hpp"

#include <algorithm>

namespace stackrig {

ExitCode explain_command(const std::string& file, const std::string& engine,
                         const std::string& layer) {
    print(explanation(read_results(file), engine, layer));
    return ExitCode::measured;
}

ExitCode report_command(const ReportOptions& options) {
    const Results results = read_results(options.results);
    check_writable(options.markdown);
    check_writable(options.junit);
    if (!options.junit.empty()) {
        write_output(options.junit, junit_view(results));
    }
    if (!options.markdown.empty() || options.junit.empty()) {
        write_output(options.markdown.empty() ? "-" : options.markdown, markdown_view(results));
    }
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
