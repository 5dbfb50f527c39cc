#include "commands/commands.hpp"
#include "commands/doctor.hpp"
#include "commands/inspect.hpp"
#include "commands/output.hpp"
#include "engines/scaffold.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/journal.hpp"
#include "results/reports/terminal.hpp"

#include <algorithm>

namespace stackrig {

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

ExitCode inspect_command(int pid, const std::string& json) {
    check_writable(json);
    const Results results = inspect(pid);
    deliver(results, json, posture_view(results));
    const bool unread = std::ranges::any_of(results.cells, [](const Cell& cell) {
        return cell.applied == Applied::unknown && cell.label != "skipped";
    });
    return unread ? ExitCode::could_not_measure : ExitCode::measured;
}

ExitCode doctor_command() {
    print(listing(examine_host()));
    return ExitCode::measured;
}

ExitCode list_command() {
    print(listing(list_shipped()));
    return ExitCode::measured;
}

ExitCode restore_command() {
    require_root("putting the host back");
    const Journal journal;
    const bool clean = journal.entries().empty();
    journal.replay([](const std::string& step) { print(printable(step) + "\n"); });
    print(clean ? "Nothing to restore.\n" : "The host is as it was.\n");
    return ExitCode::measured;
}

} // namespace stackrig
