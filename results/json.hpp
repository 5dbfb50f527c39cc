#pragma once

#include "results/results.hpp"

namespace stackrig {

std::string to_json_text(const Results& results);

/// Throws InputError, naming `file`.
Results parse_results(std::string_view text, const std::string& file);

} // namespace stackrig
