#pragma once

#include "results/results.hpp"

namespace stackrig {

/// The first release kept some evidence in sentences alone. This turns those into data, and is the
/// one place that reads any.
void recover_data_from_notes(Results& results);

} // namespace stackrig
