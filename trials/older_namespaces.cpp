#include "trials/older_namespaces.hpp"

#include "host/mounts.hpp"

namespace stackrig {
namespace {

std::set<std::pair<std::string, std::string>> mounted_namespaces() {
    std::set<std::pair<std::string, std::string>> all;
    for (const Mount& mount : current_mounts()) {
        if (mount.type == "nsfs") {
            all.emplace(mount.point, mount.root);
        }
    }
    return all;
}

} // namespace

OlderNamespaces::OlderNamespaces() : mounted_(mounted_namespaces()) {}

void OlderNamespaces::find_held(const Reading& reading) {
    held_.emplace();
    for (const auto& mount : mounted_.empty() ? mounted_ : mounted_namespaces()) {
        if (mounted_.contains(mount)) {
            held_->insert(mount.second);
        }
    }
    // A process's start is known only to the tick.
    constexpr Milliseconds tick{20};
    for (const pid_t pid : pids_outside_the_kernel()) {
        const auto stat = parse_stat(read_or_empty(proc_path(pid) / "stat"));
        const auto is_among = [&](const std::vector<ProcessPosture>& processes) {
            return std::ranges::count(processes, pid, &ProcessPosture::pid) > 0;
        };
        // A service's own processes may have run before.
        if (stat && stat->started() + tick < began_ && !is_among(reading.engine) &&
            !is_among(reading.helpers)) {
            for (const std::string& kind : shareable_namespaces) {
                held_->insert(namespace_of(pid, kind));
            }
        }
    }
}

void OlderNamespaces::note_in(Reading& reading) {
    for (auto* processes : {&reading.engine, &reading.workload}) {
        for (ProcessPosture& process : *processes) {
            const auto& own = process.threads.front().own;
            for (const std::string& kind : shareable_namespaces) {
                const std::string inode =
                    own && has(own->namespaces, kind) ? namespace_of(process.pid, kind) : "";
                // A process that has ended shows none.
                if (inode.empty()) {
                    continue;
                }
                if (!held_) {
                    find_held(reading);
                }
                const bool is_older = held_->contains(inode);
                for (Thread& thread : process.threads) {
                    thread.facts["own-" + kind + "-namespace"] = is_older ? "unset" : "set";
                }
            }
        }
    }
}

} // namespace stackrig
