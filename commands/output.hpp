#pragma once

#include "commands/flags.hpp"
#include "judge/verdict.hpp"
#include "reports/listing.hpp"
#include "results/results.hpp"

#include <exception>
#include <functional>
#include <vector>

namespace stackrig {

/// Scripts rely on these. Where several apply, the precedence is 4, 2, 1, 3.
enum class ExitCode {
    measured = 0,
    expectation_failed = 1,
    bad_input = 2,
    could_not_measure = 3,
    undo_failed = 4,
};

ExitCode exit_for(Grade grade);

ExitCode worse_of(ExitCode one, ExitCode other);

/// Says on stderr what went wrong, and returns the code for it.
ExitCode report_failures(const std::vector<std::exception_ptr>& failures);

/// Takes every step, even after one has failed, and reports those that did.
ExitCode attempt_all(const std::vector<std::function<void()>>& steps);

void print(std::string_view text);
ViewStyle terminal_style(bool verbose);

/// Throws InputError now, and not after a long run, if `file` cannot be written.
void check_writable(const std::string& file);

/// Throws InputError if two of these name one file.
void check_distinct(const Strings& files);

/// Throws InputError unless the folder is empty or can be made. Files of an earlier run would pass
/// for this one's.
void check_empty_folder(const std::string& folder);

/// Writes a file whole or not at all. "-" is the standard output.
void write_output(const std::string& file, std::string_view text);

/// Reads plain JSON or gzip. Throws InputError.
Results read_results(const std::string& file);

/// Writes gzip if the name ends in .gz, or if the file that it replaces is gzip.
void write_results(const std::string& file, const Results& results);

/// Runs `writers`, writes the results and prints the view, each even if another has failed. If
/// `json` is "-", the results take the view's place.
[[nodiscard]] ExitCode deliver(const Results& results, const std::string& json,
                               const std::function<std::string()>& view,
                               std::vector<std::function<void()>> writers = {});

/// The reports that a subcommand is asked to write.
struct ReportFiles {
    std::string html;
    std::string junit;
    std::string sarif;

    FlagTable flags();
    [[nodiscard]] bool any() const { return !(html + junit + sarif).empty(); }
    [[nodiscard]] bool takes_output() const { return has(Strings{html, junit, sarif}, "-"); }

    /// Throws InputError unless each can be written, and is none of `others`.
    void check(Strings others) const;
    /// One for each report, so that one which fails stops no other.
    [[nodiscard]] std::vector<std::function<void()>> writers(const Results& results) const;
};

} // namespace stackrig
