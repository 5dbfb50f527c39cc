#include "host/process_events.hpp"

#include <csignal>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

namespace stackrig {
namespace {

/// Empty if it starts from a directory that is not known.
fs::path whole_path(const WatcherEvent& event, const fs::path& directory) {
    if (event.is_relative == 0) {
        return event.text;
    }
    return directory.empty() ? directory : (directory / event.relative.path).lexically_normal();
}

WatcherEvent with_whole_text(WatcherEvent event, const fs::path& directory) {
    if (event.is_relative != 0) {
        const WatcherPlace& place = event.relative;
        // The root of a file system is called "/".
        const std::string path =
            event.value == -ENOENT && event.by_filter == 0
                ? whole_path(event, directory).native()
                : join(split(join(Strings{place.names[0], place.names[1], place.path}, "/"), "/"),
                       "/");
        event.text[path.copy(event.text, sizeof event.text - 1)] = 0;
    }
    return event;
}

bool makes_a_file_system(const WatcherEvent& event) {
    constexpr unsigned changes_a_mount =
        MS_BIND | MS_MOVE | MS_PRIVATE | MS_REMOUNT | MS_SHARED | MS_SLAVE | MS_UNBINDABLE;
    // The kernel ignores this number, which old programs give.
    const unsigned flags =
        (event.selector & MS_MGC_MSK) == MS_MGC_VAL ? event.selector & ~MS_MGC_MSK : event.selector;
    return event.call == SYS_fsmount || (event.call == SYS_mount && (flags & changes_a_mount) == 0);
}

} // namespace

std::optional<int> ProcessEvents::Life::landlock_layers() const {
    int most = 0;
    for (const auto& [thread, count] : added_layers) {
        most = std::max(most, count);
    }
    return parent == nullptr ? std::nullopt : std::optional(inherited_layers + most);
}

const ProcessEvents::Call* ProcessEvents::Life::first_exec(std::uint32_t mount_namespace) const {
    return first_that(effects, [&](const Call& each) {
        return each.event.kind == WATCHER_EXEC &&
               (mount_namespace == 0 || each.event.file_system == mount_namespace);
    });
}

bool ProcessEvents::Life::descends_from(const std::set<const Life*>& others) const {
    const Life* each = this;
    while (each != nullptr && !others.contains(each)) {
        each = each->parent;
    }
    return each != nullptr;
}

ProcessEvents::Life& ProcessEvents::find(pid_t pid) {
    Life*& life = by_pid_[pid];
    life = life == nullptr ? &lives_.emplace_back(Life{pid}) : life;
    return *life;
}

void ProcessEvents::drain() {
    log_.read([&](const WatcherEvent& event) { take(event); });
}

void ProcessEvents::take(const WatcherEvent& event) {
    static const std::string rig = program_in("/proc/self");
    const Clock::time_point time{std::chrono::nanoseconds(event.nanoseconds)};
    Life& life = find(event.pid);
    // By the time of its exit a process may have let go of its program.
    if (event.kind != WATCHER_EXIT || life.program.empty()) {
        life.program = event.program;
    }
    if (event.kind == WATCHER_FORK) {
        const bool launches =
            life.is_launcher || (!life.execed && has(Strings{rig, "systemd"}, life.program));
        by_pid_[event.other] =
            &lives_.emplace_back(Life{.pid = event.other,
                                      .parent = &life,
                                      .began = time,
                                      .program = life.program,
                                      .command = life.command,
                                      .securebits = event.value,
                                      .cgroups = event.file_system,
                                      .parents_cgroups = life.cgroups,
                                      .is_launcher = launches,
                                      .inherited_layers = life.landlock_layers().value_or(0),
                                      .steps = life.steps,
                                      .directory = life.directory});
    } else if (event.kind == WATCHER_EXEC) {
        life.execed = time;
        life.cgroup = event.text;
        life.command = event.selector;
        life.securebits = event.value;
        life.is_launcher = life.program == "systemd-executor";
    }
    if (event.kind == WATCHER_EXEC || event.kind == WATCHER_EFFECT) {
        if (!life.is_launcher) {
            life.effects.push_back({time, life.program, event});
        }
    } else if (event.kind == WATCHER_EXEC_PATH) {
        life.paths.emplace_back(event.text);
        life.cgroups = event.file_system;
    } else if (event.kind == WATCHER_EXIT) {
        life.ended = time;
        life.exit = life.exit.signal == SIGSYS ? life.exit : Exit::from_wait_status(event.value);
        life.traits = event.traits;
    } else if (event.kind == WATCHER_CALL && event.value == 0 && event.by_filter == 0) {
        if (event.call == SYS_ptrace) {
            life.traces |= event.selector == PTRACE_ATTACH || event.selector == PTRACE_SEIZE;
        } else if (event.call == SYS_landlock_restrict_self) {
            ++life.added_layers[event.other];
        } else if (event.call == SYS_chdir || event.call == SYS_fchdir) {
            life.directory = whole_path(event, life.directory);
        } else if (makes_a_file_system(event)) {
            life.new_file_systems.push_back({time, life.program, event});
        }
        for (std::size_t at = 0; const TracelessStep& step : traceless_steps) {
            if (!life.is_launcher && std::cmp_equal(event.call, step.call) &&
                event.selector == step.selector) {
                life.steps.set(at);
            }
            ++at;
        }
    } else if (event.kind != WATCHER_FORK && !life.is_launcher) {
        life.refusals.push_back({time, life.program, with_whole_text(event, life.directory)});
    }
}

} // namespace stackrig
