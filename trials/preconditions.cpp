#include "trials/preconditions.hpp"

#include "engines/binaries.hpp"
#include "engines/engine.hpp"
#include "engines/engine_process.hpp"
#include "host/error.hpp"
#include "host/systemd.hpp"
#include "layers/layer.hpp"
#include "layers/syscalls.hpp"
#include "policies/policy_file.hpp"
#include "runners/placement.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// Why the engine's host-wide routes must be left alone: by its own account, sandboxes are
/// running that the rig did not start.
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

/// The same for a service, going by its processes: containers or VMs that a restart would touch.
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

} // namespace

Expected<> Preconditions::can_try(const Engine& engine, const Placement& placement) {
    auto possible =
        host_supports(placement.policy).and_then([&] { return runner_supports(placement); });
    if (possible && placement.runner == Runner::systemd) {
        possible = systemd_takes(placement.policy);
    }
    // A service is stopped and started again, whatever the route.
    const bool is_service = engine.shape == Engine::Shape::service;
    if (!possible || !(placement.route.host_wide() || is_service)) {
        return possible;
    }
    if (!options_.allow_restart) {
        return because("this route edits the host's settings, and may restart a service" +
                       needs_consent);
    }
    // A daemon that is down cannot be asked, and can have started nothing.
    possible = host_.has_failed() ? possible : check_no_neighbours(engine, id_);
    for (const std::string& unit : placement.route.then_restart) {
        possible = possible ? may_restart(unit) : possible;
    }
    possible = possible && is_service ? may_restart(engine.unit) : possible;
    return possible ? may_restart(placement.route.unit) : possible;
}

Expected<> Preconditions::host_supports(const Policy& policy) {
    if (const auto supported = layer(policy.layer()).host_supports(); !supported) {
        // A container's file asks whatever the host has, and what the engine then does is the
        // answer.
        return require(policy.origin.is_a_containers(), supported.error() + "; " + use_lab());
    }
    const LsmSource* source = source_of(policy.rule);
    if (source != nullptr && source->attaches && !options_.allow_restart) {
        return because(source->name +
                       " would confine every run of the program that it names; allow that "
                       "with --allow-restart, or " +
                       use_lab());
    }
    if (auto loaded = lsm_.provide(policy.rule); !loaded) {
        return loaded;
    }
    if (source != nullptr && source->must_load && lsm_.was_preloaded(policy.rule)) {
        return because("this host has loaded a policy of that name, so the text of " +
                       source->name + " cannot be tried; rename it in the file, or " + use_lab());
    }
    return {};
}

Expected<> Preconditions::systemd_takes(const Policy& policy) {
    if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        return verify_settings(*others);
    }
    const Strings& lines = policy.origin.lines;
    if (policy.layer() == LayerId::user_ns && policy.origin.has_unit_lines()) {
        // Each value but yes and no is one that an older systemd skips.
        const std::string value = lines.back().substr(lines.back().find('=') + 1);
        return verify_settings({{{.key = "PrivateUsers", .value = value, .place = policy.name}}});
    }
    if (policy.layer() == LayerId::seccomp && contains(join(lines, " "), "@") &&
        !systemd_groups()) {
        return because("the filter cannot be read back: " + systemd_groups().error());
    }
    return {};
}

Expected<> Preconditions::verify_settings(const SettingsRule& rule) {
    for (const OtherSetting& each : rule.settings) {
        if (each.key == "RemoveIPC" && !options_.allow_restart) {
            return because("not applied: RemoveIPC (" + each.place +
                           ") removes what its user's other "
                           "programs share; allow that with --allow-restart, or " +
                           use_lab());
        }
    }
    const auto [entry, fresh] = objections_.try_emplace(policy_table(rule));
    if (fresh) {
        entry->second = verify_unit_settings(rule, folder_ / "settings.service");
    }
    return entry->second;
}

const Expected<>& Preconditions::may_restart(const std::string& unit) {
    const auto [entry, fresh] = restartable_.try_emplace(unit);
    if (fresh && unit.ends_with(".service")) {
        entry->second = check_no_sandboxes(unit);
    }
    return entry->second;
}

} // namespace stackrig
