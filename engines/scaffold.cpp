
#include "engines/engine_file.hpp"
#include "policies/document.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

std::string checked(std::string text) {
    parse_engine_file({"the engine file to be", text}, "");
    return text;
}

std::string sandbox_scaffold(const Strings& command) {
    return fmt::format(R"(# Try it with: stackrig run --engine FILE
format = 1

# A command that prints the engine's version, for the results.
# version = ["PROGRAM", "--version"]

[commands]
# This starts a sandbox, runs the workload in it and ends. It must pass on its standard input. It
# runs in a new folder, {{dir}}, so give whole paths. {{rootfs}} is a root made from busybox.
run = {}

# The engine process is the one that a layer must reach. This takes the workload's own shell. For a
# VMM or a server, name that process instead, by `comm`, `argv0` or `exe`.
[process]
comm = "sh"

# The ways to reach it. This one wraps the command above.
[[route]]
kind = "launch"

# If the engine has flags for a layer, put "{{options}}" into `run`, and list them:
# [[route]]
# kind = "flags"
# pids-max.flags = ["--pids-limit", "{{max}}"]
)",
                       toml_list(command));
}

} // namespace

std::string scaffold_for_command(const Strings& command) {
    if (has(command, "{workload}") || contains(join(command, " "), "{script}")) {
        return checked(sandbox_scaffold(command));
    }
    return checked(fmt::format(R"(# Try it with: stackrig run --engine FILE
format = 1

# This is both engine and workload: layers wrap it, they are read from its own process, and exit 0
# is a pass. If it starts a sandbox, run `init` again with {{workload}} where the sandbox's command
# goes, so that the rig reads the process inside.
command = {}

# A command that prints its version, for the results.
# version = ["PROGRAM", "--version"]
)",
                               toml_list(command)));
}

std::string scaffold_for_unit(const std::string& unit) {
    return checked(fmt::format(
        R"(# Try it with: stackrig run --engine FILE --allow-restart --workload 'HEALTH CHECK'
format = 1

# Layers go on it through a drop-in and a restart.
unit = {}

# The engine process is the service's main one. To read its children instead, name them:
# [process]
# name = "worker"

# If another unit may reach them too, list every route:
# [[route]]
# kind = "unit"
# unit = "other.service"
)",
        toml_quote(service_engine(unit, "").unit)));
}

} // namespace stackrig
