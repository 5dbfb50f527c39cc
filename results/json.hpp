#pragma once

#include "results/results.hpp"

namespace stackrig {

std::string to_json_text(const Results& results);

/// Reads results, and judges them again. Throws InputError, naming `file`.
Results parse_results(std::string_view text, const std::string& file);

/// A part of a run, on its way from a job or into a checkpoint. It is not judged when it is read.
struct RunPart {
    std::map<std::string, Placed> placed;
    std::vector<Launch> launches;
    std::vector<Cell> cells = {};
};

std::string to_json_text(const RunPart& part);

/// Throws InputError.
RunPart parse_run_part(std::string_view text);

} // namespace stackrig
