#include "commands/inspect.hpp"

#include "host/error.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"
#include "matrices/host_record.hpp"
#include "results/verdict.hpp"
#include "trials/read_back.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// With no launch to repeat there is no canary. What PID 1 has, everything has from the host.
Posture host_posture() {
    const auto init = Process::open(1);
    const auto posture = init ? read_posture(*init) : std::nullopt;
    Posture thread;
    thread.capabilities.reachable = all_capabilities();
    if (posture) {
        thread = posture->threads.front();
    }
    // The namespace is measured from the rig's own, so PID 1's is not needed.
    thread.unread.clear();
    return thread;
}

} // namespace

Results inspect(pid_t pid) {
    const auto process = Process::open(pid);
    const auto posture = process ? read_posture(*process) : std::nullopt;
    if (!posture || !process) {
        throw InputError(fmt::format("no live process has the PID {}; give a process's own PID, "
                                     "not a thread's",
                                     pid));
    }
    Results results{.hosts = {describe_host()}, .cells = {}};
    const Posture inherited = host_posture();
    const std::string name = printable(trim(process->read("comm")));
    for (const LayerId id : all_layers) {
        Cell& cell = results.cells.emplace_back();
        cell.engine = name;
        cell.layer = name_of(id);
        cell.host = results.hosts[0].name;
        note_posture(cell, id, posture->threads, inherited);
        conclude(cell);
        cell.reason = "no layer was tried; `stackrig run` measures the effort";
        if (const auto supported = layer(id).host_supports();
            !supported && cell.applied == Applied::unknown) {
            cell.label = "skipped";
            cell.reason = supported.error();
        } else if (cell.applied == Applied::unknown) {
            cell.reason = geteuid() == 0 ? "it could not be read" : "reading it needs root";
        }
    }
    return results;
}

} // namespace stackrig
