#pragma once

#include "commands/exit_code.hpp"
#include "commands/flags.hpp"

#include <memory>

namespace stackrig {

struct Subcommand {
    std::string name;
    std::string help;
    /// Call it once the flags hold their values. One that has subcommands has none.
    std::function<ExitCode()> action = {};
    FlagTable flags = {};
    std::vector<Subcommand> subcommands = {};
    /// Whether it only turns results into other files, so that a signal may end it at any moment.
    bool only_reads = false;
};

/// A subcommand whose flags fill a new `Options`, which `action` then takes.
template <typename Options>
Subcommand with_options(const char* name, const char* help, FlagTable (*flags)(Options&),
                        ExitCode (*action)(const Options&)) {
    const auto options = std::make_shared<Options>();
    return {name, help, [options, action] { return action(*options); }, flags(*options)};
}

inline Subcommand reading_only(Subcommand subcommand) {
    subcommand.only_reads = true;
    return subcommand;
}

/// In the order of the help. Each is in the file of its name.
std::vector<Subcommand> all_subcommands();

Subcommand run_subcommand();
Subcommand check_subcommand();
Subcommand tighten_subcommand();
Subcommand probe_subcommand();
Subcommand explain_subcommand();
Subcommand report_subcommand();
Subcommand init_subcommand();
Subcommand diff_subcommand();
Subcommand merge_subcommand();
Subcommand inspect_subcommand();
Subcommand doctor_subcommand();
Subcommand list_subcommand();
Subcommand restore_subcommand();
Subcommand lab_subcommand();
Subcommand manual_subcommand();

} // namespace stackrig
