#include "commands/exit_code.hpp"

#include "host/error.hpp"
#include "host/progress.hpp"

#include <algorithm>
#include <array>

namespace stackrig {
namespace {

ExitCode report_failure(const std::exception_ptr& failure) {
    const auto complain = [](const std::exception& error, ExitCode code) {
        announce(std::string("stackrig: ") + error.what());
        return code;
    };
    try {
        std::rethrow_exception(failure);
    } catch (const UndoError& error) {
        return complain(error, ExitCode::undo_failed);
    } catch (const InputError& error) {
        return complain(error, ExitCode::bad_input);
    } catch (const std::exception& error) {
        return complain(error, ExitCode::could_not_measure);
    }
}

} // namespace

ExitCode exit_for(Grade grade) {
    if (grade == Grade::failed) {
        return ExitCode::expectation_failed;
    }
    return grade == Grade::passed ? ExitCode::measured : ExitCode::could_not_measure;
}

ExitCode worse_of(ExitCode one, ExitCode other) {
    const std::array order{ExitCode::undo_failed, ExitCode::bad_input, ExitCode::expectation_failed,
                           ExitCode::could_not_measure, ExitCode::measured};
    return *std::min(std::ranges::find(order, one), std::ranges::find(order, other));
}

ExitCode report_failures(const std::vector<std::exception_ptr>& failures) {
    ExitCode code = ExitCode::measured;
    for (const std::exception_ptr& failure : failures) {
        code = worse_of(code, report_failure(failure));
    }
    return code;
}

ExitCode attempt_all(const std::vector<std::function<void()>>& steps) {
    std::vector<std::exception_ptr> failures;
    for (const auto& step : steps) {
        try {
            step();
        } catch (const std::exception&) {
            failures.push_back(std::current_exception());
        }
    }
    return report_failures(failures);
}

} // namespace stackrig
