#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "engines/engine_file.hpp"
#include "host/error.hpp"
#include "host/files.hpp"

namespace stackrig {
namespace {

struct InitOptions {
    std::string unit;
    Strings command;
    std::string file = "-";
};

FlagTable init_flags(InitOptions& options) {
    return {
        {"--unit", &options.unit, "NAME", "An installed service"},
        {"--out", &options.file, "FILE", "A new file; the default is to print it", Path::local},
        {command_flag, &options.command, "COMMAND", "The command to describe"},
    };
}

ExitCode init_command(const InitOptions& options) {
    if (options.unit.empty() == options.command.empty()) {
        throw InputError("`init` describes one engine; give either --unit NAME or -- COMMAND");
    }
    if (options.file != "-" && is_present(options.file)) {
        throw InputError(options.file + ": it exists already; name a new file");
    }
    check_writable(options.file);
    write_output(options.file, options.unit.empty() ? scaffold_for_command(options.command)
                                                    : scaffold_for_unit(options.unit));
    return ExitCode::measured;
}

} // namespace

Subcommand init_subcommand() {
    return with_options("init", "Write an engine file for a unit, or for -- COMMAND", init_flags,
                        init_command);
}

} // namespace stackrig
