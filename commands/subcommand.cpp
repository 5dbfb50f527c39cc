#include "commands/subcommand.hpp"

namespace stackrig {

std::vector<Subcommand> all_subcommands() {
    return {run_subcommand(),
            check_subcommand(),
            tighten_subcommand(),
            probe_subcommand(),
            reading_only(explain_subcommand()),
            reading_only(report_subcommand()),
            init_subcommand(),
            reading_only(diff_subcommand()),
            reading_only(merge_subcommand()),
            inspect_subcommand(),
            doctor_subcommand(),
            list_subcommand(),
            restore_subcommand(),
            lab_subcommand(),
            manual_subcommand()};
}

} // namespace stackrig
