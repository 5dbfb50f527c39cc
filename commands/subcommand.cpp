#include "commands/subcommand.hpp"

#include <algorithm>
#include <array>

namespace stackrig {

ExitCode worse_of(ExitCode one, ExitCode other) {
    const std::array order{ExitCode::undo_failed, ExitCode::bad_input, ExitCode::expectation_failed,
                           ExitCode::could_not_measure, ExitCode::measured};
    return *std::min(std::ranges::find(order, one), std::ranges::find(order, other));
}

std::vector<Subcommand> all_subcommands() {
    return {run_subcommand(),     check_subcommand(),  tighten_subcommand(), explain_subcommand(),
            report_subcommand(),  init_subcommand(),   diff_subcommand(),    merge_subcommand(),
            inspect_subcommand(), doctor_subcommand(), list_subcommand(),    restore_subcommand(),
            lab_subcommand()};
}

} // namespace stackrig
