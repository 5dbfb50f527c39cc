#include "host/undo.hpp"

#include "host/command.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/lsm.hpp"
#include "host/mounts.hpp"
#include "host/process.hpp"
#include "host/service_control.hpp"
#include "host/text.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig::undo {
namespace {

bool same_inode(const std::string& one, const std::string& other) {
    struct stat first{};
    struct stat second{};
    return lstat(one.c_str(), &first) == 0 && lstat(other.c_str(), &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

Result take(const Sweep& step, const Journal& journal) {
    ServiceManager& services = journal.services();
    sweep(step.id);
    if (services.is_available()) {
        if (const Strings units = services.loaded_units("*" + step.id + "*"); !units.empty()) {
            for (const std::string& unit : units) {
                services.discard(unit);
            }
            // systemd makes a slice's parents by the dashes in its name.
            if (has(units, step.id + ".slice")) {
                services.discard(step.id.substr(0, step.id.find('-')) + ".slice");
            }
            sweep(step.id);
        }
        for (const fs::path& drop_ins : list_directory(services.directories().runtime)) {
            if (drop_ins.filename().native().starts_with(step.id)) {
                remove_tree(drop_ins);
            }
        }
    }
    return Result::done;
}

Result take(const RemoveTree& step) {
    remove_tree(step.path);
    return Result::done;
}

Result take(const RemoveEmpty& step) {
    std::error_code ignored;
    if (fs::is_empty(step.path, ignored)) {
        fs::remove(step.path);
    }
    return Result::done;
}

Result take(const RestoreFile& step) {
    const fs::path folder = fs::path(step.path).parent_path();
    unlink(draft_of(step.path).c_str());
    const bool existed = !step.kept.empty();
    if (!is_present(existed ? step.kept : step.path)) {
        return Result::done;
    }
    if (existed && same_inode(step.kept, step.path)) {
        fs::remove(step.kept);
    } else if (sha256_of_file(step.path) != step.written &&
               !(existed && read_file(step.path) && read_file(step.path) == read_file(step.kept))) {
        return Result::conflict;
    } else if (existed) {
        fs::rename(step.kept, step.path);
    } else {
        fs::remove(step.path);
    }
    sync_directory(folder);
    return Result::done;
}

Result take(const ReloadUnits& /*step*/, const Journal& journal) {
    journal.services().reload();
    return Result::done;
}

Result take(const RestoreUnit& step, const Journal& journal) {
    constexpr auto patience = ServiceManager::patience;
    const JobResult job = step.active ? restart_service(journal, step.unit, patience)
                                      : stop_service(journal, step.unit, patience).job;
    if (!job.ok()) {
        throw Error(
            (job.pending() ? "its job has not ended" : "its job ended as '" + job.word + "'") +
            "; see `journalctl -u " + step.unit + "`");
    }
    journal.services().reset_failed(step.unit);
    return Result::done;
}

Result take(const UnloadAppArmor& step) {
    unload_apparmor_profile(step.profile);
    return Result::done;
}

Result take(const RemoveSELinux& step) {
    remove_selinux_module(step.module);
    return Result::done;
}

Result take(const UsersManager& /*step*/) {
    return Result::done;
}

Result take(const CleanUp& step) {
    return run_clean_up(step) ? Result::done : Result::worth_repeating;
}

} // namespace

Expected<> run_clean_up(const CleanUp& step) {
    const SignalBlocker blocker;
    const Finished finished = run({step.command}, step.timeout);
    return require(finished.ok(),
                   fmt::format("{} failed ({}): {}",
                               step.key.empty() ? "a clean-up" : "the engine's " + step.key,
                               finished.complaint(),
                               shell_line(without_environment(step.command))));
}

Result perform(const Step& step, const Journal& journal) {
    const SignalBlocker blocker;
    try {
        return std::visit(
            [&](const auto& each) {
                if constexpr (requires { take(each, journal); }) {
                    return take(each, journal);
                } else {
                    return take(each);
                }
            },
            step);
    } catch (const std::runtime_error& error) {
        throw Error("could not " + describe(step) + ": " + error.what());
    }
}

std::string describe(const Step& step) {
    return std::visit(
        Overloaded{
            [](const Sweep& s) { return "remove the processes, cgroups and units of " + s.id; },
            [](const RemoveTree& s) { return "remove " + s.path; },
            [](const RemoveEmpty& s) { return "remove " + s.path + " if it is empty"; },
            [](const RestoreFile& s) {
                return s.kept.empty() ? "remove " + s.path : "move " + s.kept + " to " + s.path;
            },
            [](const ReloadUnits&) { return std::string("reload systemd's units"); },
            [](const RestoreUnit& s) { return (s.active ? "restart " : "stop ") + s.unit; },
            [](const UnloadAppArmor& s) { return "unload the AppArmor profile " + s.profile; },
            [](const RemoveSELinux& s) { return "remove the SELinux module " + s.module; },
            [](const UsersManager& s) { return "finish with the units of " + s.user; },
            [](const CleanUp& s) { return "run " + shell_line(s.command); },
        },
        step);
}

} // namespace stackrig::undo
