#pragma once

#include "results/results.hpp"

#include <sys/types.h>

namespace stackrig {

/// What a running process carries, as cells without trials. It only reads /proc.
Results inspect(pid_t pid);

} // namespace stackrig
