#pragma once

#include "results/results.hpp"

namespace stackrig {

std::string reason_text(const Reason& reason);

/// As in "breaks (exit 1)". For one that was not tried, it is the reason alone.
std::string omission_text(const Omission& omission);

/// Fills in the words that results hold beside their data, and that the views show. Those of
/// version 0.1.0 keep their own.
void put_into_words(Results& results);

} // namespace stackrig
