#pragma once

#include <exception>
#include <functional>
#include <vector>

#include "judge/verdict.hpp"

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

} // namespace stackrig
