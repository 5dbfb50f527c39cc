#pragma once

#include "commands/exit_code.hpp"
#include "reports/listing.hpp"
#include "results/results.hpp"

namespace stackrig {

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

} // namespace stackrig
