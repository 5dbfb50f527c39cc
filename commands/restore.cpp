#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "host/identity.hpp"
#include "host/journal.hpp"

namespace stackrig {
namespace {

ExitCode restore_command() {
    require_root("putting the host back");
    const Journal journal;
    const bool clean = journal.entries().empty();
    journal.replay([](const std::string& step) { print(printable(step) + "\n"); });
    print(clean ? "Nothing to restore.\n" : "The host is as it was.\n");
    return ExitCode::measured;
}

} // namespace

Subcommand restore_subcommand() {
    return {"restore", "Put the host back after a crash or a reboot", restore_command};
}

} // namespace stackrig
