#pragma once

#include "trials/application_runner.hpp"
#include "trials/driver.hpp"

namespace stackrig {

/// The files of a job's gate.
inline const std::string gate_program = "stackrig-gate";
inline const std::string gate_fifo = "open";

/// Starts the copy that is in the context's folder, tests it, reads it and stops it. A server that
/// may have been a job sets `is_job`.
Attempt start_application(SandboxContext& context, const Application& application,
                          const LaunchSpec& spec, ApplicationHabits& habits);

} // namespace stackrig
