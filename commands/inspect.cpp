#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "host/error.hpp"
#include "layers/capabilities.hpp"
#include "layers/filter_dump.hpp"
#include "layers/layer.hpp"
#include "matrices/host_record.hpp"
#include "results/reports/terminal.hpp"
#include "results/verdict.hpp"
#include "trials/read_back.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

struct InspectOptions {
    int pid = 0;
    bool filters = false;
    std::string json;
};

FlagTable inspect_flags(InspectOptions& options) {
    return {
        {.name = "PID", .target = &options.pid, .help = "The process", .required = true},
        {.name = "--filters",
         .target = &options.filters,
         .help = "Read the seccomp filters too, which stops each thread for a moment"},
        {.name = "--json",
         .target = &options.json,
         .value_name = "FILE",
         .help = "Write the cells",
         .path = Flag::Path::local},
    };
}

/// With no launch to repeat there is no canary. What PID 1 has, everything has from the host.
Thread host_posture() {
    const auto init = Process::open(1);
    const auto posture = init ? read_posture(*init) : std::nullopt;
    Thread thread;
    thread.capabilities.bounding = all_capabilities();
    if (posture) {
        thread = posture->threads.front();
    }
    // The namespace is measured from the rig's own, so PID 1's is not needed.
    thread.unread.clear();
    return thread;
}

/// What a running process carries, as cells without trials. Unless it is asked for the filters, it
/// only reads /proc.
Results inspect(pid_t pid, bool with_filters) {
    const auto process = Process::open(pid);
    auto posture = process ? read_posture(*process) : std::nullopt;
    if (!posture || !process) {
        throw InputError(fmt::format("no live process has the PID {}; give a process's own PID, "
                                     "not a thread's",
                                     pid));
    }
    Results results{.hosts = {describe_host()}, .cells = {}};
    const Thread inherited = host_posture();
    const std::string name = printable(trim(process->read("comm")));
    if (with_filters) {
        read_filters(*posture);
    }
    EngineRecord& record = results.hosts[0].engines.emplace_back();
    record.name = name;
    record.inherited = static_cast<const Posture&>(inherited);
    add_kinds(record.postures, Role::engine, *posture);
    for (const LayerId id : all_layers) {
        Cell& cell = results.cells.emplace_back();
        cell.engine = name;
        cell.layer = id;
        cell.host = results.hosts[0].name;
        note_posture(cell, posture->threads, inherited);
        conclude(cell);
        cell.reason = "no layer was tried; `stackrig run` measures the effort";
        if (const auto supported = layer(id).host_supports();
            !supported && cell.applied == Applied::unknown) {
            cell.label = Label::skipped;
            cell.reason = supported.error();
        } else if (cell.applied == Applied::unknown) {
            cell.reason = geteuid() == 0 ? "it could not be read" : "reading it needs root";
        }
    }
    return results;
}

ExitCode inspect_command(const InspectOptions& options) {
    check_writable(options.json);
    const Results results = inspect(options.pid, options.filters);
    const ExitCode delivered =
        deliver(results, options.json, [&] { return posture_view(results); });
    const bool unread = std::ranges::any_of(results.cells, [](const Cell& cell) {
        return cell.applied == Applied::unknown && cell.label != Label::skipped;
    });
    return unread ? ExitCode::could_not_measure : delivered;
}

} // namespace

Subcommand inspect_subcommand() {
    return with_options("inspect", "Read the layers from every thread of a process", inspect_flags,
                        inspect_command);
}

} // namespace stackrig
