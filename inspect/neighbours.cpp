#include "inspect/neighbours.hpp"

#include "host/files.hpp"
#include "host/mount_views.hpp"

namespace stackrig {
namespace {

std::vector<Mount> mounts_of(pid_t pid) {
    return parse_mountinfo(read_or_empty(proc_path(pid) / "mountinfo"));
}

std::string directory_of(const Mount& mount) {
    return mount.device + mount.root.string();
}

} // namespace

Neighbours::Neighbours() {
    std::set<std::string> mount_namespaces{""};
    for (const pid_t pid : all_pids()) {
        std::error_code gone;
        if (fs::equivalent(proc_path(pid) / "root", "/", gone) || gone ||
            !mount_namespaces.insert(namespace_of(pid, "mnt")).second) {
            continue;
        }
        // A sandbox that another one has started is in that one's cgroup.
        const std::string cgroup = read_or_empty(proc_path(pid) / "cgroup");
        for (const std::string& kind : shareable_namespaces) {
            holders_[namespace_of(pid, kind)].insert(cgroup);
        }
        for (const Mount& mount : mounts_of(pid)) {
            holders_[directory_of(mount)].insert(cgroup);
        }
    }
}

bool Neighbours::is_shared(const std::string& thing) const {
    const auto found = holders_.find(thing);
    return found != holders_.end() && found->second.size() > 1;
}

void Neighbours::note_in(ProcessPosture& process) const {
    const Thread& first = process.threads.front();
    if (!first.own || !first.own->root_directory || !first.around) {
        return;
    }
    std::map<std::string, std::string> facts;
    for (const std::string& kind : shareable_namespaces) {
        if (has(first.own->namespaces, kind)) {
            facts["own-" + kind + "-namespace"] =
                is_shared(namespace_of(process.pid, kind)) ? "unset" : "set";
        }
    }
    const auto old = first.around.value;
    Surroundings around = *old;
    for (const Mount& mount : mounts_of(process.pid)) {
        const bool is_unnamed = without_ids(mount.root) != printable(mount.root.native());
        // An init may be given its own cgroup to write, but this is every sandbox's.
        if (mount.type.starts_with("cgroup") && mount.root == "/" && !mount.read_only &&
            first.mounts && !has(first.mounts->writable, "/sys") &&
            is_within(mount.point.native(), "/sys/fs/cgroup")) {
            add_once(around.mounts, {"/sys/fs/cgroup", "/sys/fs/cgroup", {}});
        }
        for (MountView& view : around.mounts) {
            if (is_unnamed && view.point == mount.point && !is_shared(directory_of(mount))) {
                view.source.clear();
            }
        }
    }
    const auto fresh = std::make_shared<const Surroundings>(around);
    for (Thread& thread : process.threads) {
        thread.facts.insert(facts.begin(), facts.end());
        thread.around.value = thread.around.value == old ? fresh : thread.around.value;
    }
}

} // namespace stackrig
