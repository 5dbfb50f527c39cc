#include "runners/neighbours.hpp"

#include "engines/engine_process.hpp"
#include "engines/needs.hpp"
#include "host/identity.hpp"
#include "host/systemd.hpp"

#include <fmt/format.h>

namespace stackrig {

Expected<> check_no_neighbours(const Engine& engine, const std::string& run_id) {
    if (engine.neighbours.empty()) {
        return {};
    }
    const Finished listing = run(run_command_of(engine, engine.neighbours, run_id));
    if (!listing.ok()) {
        return because("cannot tell whether others use the engine: " + listing.complaint());
    }
    Strings others = split(listing.out, "\n");
    std::erase_if(others, [&](const std::string& line) { return contains(line, run_id); });
    if (others.empty()) {
        return {};
    }
    return because("it would touch sandboxes that the rig did not start (" + first_few(others, 3) +
                   "); stop them, or " + use_lab());
}

Expected<> check_no_sandboxes(const std::string& unit) {
    const auto main = Systemd::connection().main_process(unit);
    for (const Process& process : processes_of_service(unit)) {
        const bool is_main = main && main->pid() == process.pid();
        if (has(process.open_files(), "anon_inode:kvm-vm") || (!is_main && process.is_init())) {
            return because(
                fmt::format("restarting {} would touch a container or VM that the rig did not "
                            "start (PID {}); stop it, or {}",
                            unit, process.pid(), use_lab()));
        }
    }
    return {};
}

} // namespace stackrig
