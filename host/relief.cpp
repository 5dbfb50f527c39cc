#include "host/relief.hpp"

#include "host/files.hpp"
#include "host/lsm.hpp"

#include <algorithm>

namespace stackrig {
namespace {

bool rig_limits_tasks(const std::string& unit, const std::vector<undo::Step>& steps) {
    return std::ranges::any_of(steps, [&](const undo::Step& step) {
        const auto* owed = std::get_if<undo::RestoreUnit>(&step);
        return owed != nullptr && owed->unit == unit && owed->limited;
    });
}

} // namespace

Relief::Relief(const Journal& journal, const std::string& unit) : journal_(journal) {
    ServiceManager& services = journal.services();
    const std::vector<undo::Step> steps = journal.readable_steps();
    for (const Process& process : services.processes(unit)) {
        note_labels(process, steps);
    }
    // Profiles from one text are loaded together, and so are unloaded together.
    for (const undo::Step& step : steps) {
        if (const auto* loaded = std::get_if<undo::UnloadAppArmor>(&step);
            loaded != nullptr && profile_sources_.contains(loaded->source)) {
            add_once(profiles_, loaded->profile);
        }
    }
    if (rig_limits_tasks(unit, steps)) {
        pids_max_ = services.pids_max_file(unit);
    }
    if (pids_max_) {
        actions_.emplace_back("raised its limit on tasks");
    }
}

void Relief::note_labels(const Process& process, const std::vector<undo::Step>& steps) {
    const Strings profiles =
        apparmor_is_active()
            ? split_apparmor_label(trim(process.read("attr/apparmor/current"))).profiles
            : Strings{};
    const std::string domain =
        selinux_is_enforcing() ? selinux_type(trim(process.read("attr/current"))) : "";
    for (const undo::Step& step : steps) {
        if (const auto* loaded = std::get_if<undo::UnloadAppArmor>(&step);
            loaded != nullptr && has(profiles, loaded->profile)) {
            add_once(actions_, "unloaded the AppArmor profile " + loaded->profile);
            add_once(profiles_, loaded->profile);
            if (!loaded->source.empty()) {
                profile_sources_.insert(loaded->source);
            }
        }
        // A domain of the host's own holds other processes too, and is never made permissive.
        if (const auto* module = std::get_if<undo::RemoveSELinux>(&step);
            module != nullptr && !domain.empty() &&
            contains(join(split(read_file(module->source).value_or(""), " \t\r\n()"), " ") + " ",
                     "type " + domain + " ")) {
            add_once(actions_, "made the SELinux domain " + domain + " permissive");
            domains_[domain] = fs::path(module->source).parent_path();
        }
    }
}

void Relief::lift() {
    // The cgroup goes with the service's last process, so there is nothing to put back.
    if (pids_max_) {
        write_setting(*pids_max_, "max");
    }
    // Complain mode would not do, since it still enforces a profile's `deny` rules.
    for (const std::string& profile : profiles_) {
        unload_apparmor_profile(profile);
    }
    for (const auto& [domain, folder] : domains_) {
        const std::string module = "stackrig_permissive_" + random_hex(8);
        const fs::path file = folder / (module + ".cil");
        write_durably(file, "(typepermissive " + domain + ")\n");
        permissive_modules_.push_back(journal_.record(undo::RemoveSELinux{module}));
        install_selinux_module(file);
    }
}

void Relief::put_back() {
    for (const Journal::Entry& entry : permissive_modules_) {
        journal_.undo(entry);
    }
    for (const std::string& source : profile_sources_) {
        if (const auto text = read_file(source)) {
            load_apparmor_profiles(*text);
        }
    }
}

} // namespace stackrig
