#include "layers/surroundings_reader.hpp"

#include "host/cgroups.hpp"
#include "host/mount_views.hpp"

namespace stackrig {
namespace {

std::int64_t limit_in(const std::string& word) {
    // On v1, a cgroup with no limit shows the largest number that it can hold.
    constexpr std::int64_t endless = std::int64_t{1} << 62U;
    const auto number = parse_number<std::int64_t>(word);
    return number && *number < endless ? *number : Surroundings::unlimited;
}

void add_rlimits(const std::string& table, Surroundings& around) {
    static const Strings names = split("CPU FSIZE DATA STACK CORE RSS NPROC NOFILE MEMLOCK AS "
                                       "LOCKS SIGPENDING MSGQUEUE NICE RTPRIO RTTIME");
    constexpr std::size_t name_width = 26;
    const Strings lines = split(table, "\n");
    for (std::size_t i = 0; i < names.size() && i + 1 < lines.size(); ++i) {
        const Strings values = split(lines[i + 1].substr(name_width));
        around.limits["RLIMIT_" + names[i]] = limit_in(values.at(1));
        // Most runtimes raise this one as they start.
        if (names[i] != "NOFILE") {
            around.limits["RLIMIT_" + names[i] + " soft"] = limit_in(values.at(0));
        }
    }
}

void add_cgroup_limits(const std::string& membership, Surroundings& around) {
    struct Limit {
        const char* name;
        const char* controller;
        const char* name_on_v1;
    };
    for (const auto& [name, controller, name_on_v1] :
         {Limit{"memory.max", "memory", "memory.limit_in_bytes"},
          {"memory.high", "memory", "memory.soft_limit_in_bytes"},
          {"memory.swap.max", "memory", "memory.memsw.limit_in_bytes"},
          {"cpu.max", "cpu", "cpu.cfs_quota_us"}}) {
        const auto old = cgroup_folder(membership, controller);
        auto least = static_cast<std::uint64_t>(Surroundings::unlimited);
        for (auto folder = old ? old : cgroup_folder(membership, "");
             folder && is_within(folder->native(), "/sys/fs/cgroup");
             folder = folder->parent_path()) {
            const Strings words = split(read_or_empty(*folder / (old ? name_on_v1 : name)));
            least = std::min<std::uint64_t>(least, limit_in(words.empty() ? "max" : words[0]));
        }
        around.limits[name] = static_cast<std::int64_t>(least);
    }
}

/// The start of the process, or the rig's if that was earlier.
std::chrono::system_clock::time_point earliest_start(const fs::path& folder) {
    const auto start = [](const fs::path& of) {
        return parse_stat(read_or_empty(of / "stat")).value_or(TaskStat{}).started();
    };
    static const auto own = start("/proc/self");
    // A process's start is known only to the tick.
    return std::min(own, start(folder)) + std::chrono::milliseconds(10);
}

} // namespace

Surroundings read_surroundings(const fs::path& folder,
                               const std::optional<std::vector<Mount>>& mounts,
                               bool has_own_namespaces) {
    const std::string membership = read_or_empty(folder / "cgroup");
    Surroundings around{{{"/", "/", {}}}, {}, {}, device_rules_of(membership)};
    add_rlimits(read_or_empty(folder / "limits"), around);
    add_cgroup_limits(membership, around);
    if (mounts || has_own_namespaces) {
        const MadeFor made{membership, earliest_start(folder)};
        around.mounts = mounts ? mount_views(*mounts, made) : around.mounts;
        around.held_namespaces =
            add_descriptors(folder, mounts ? *mounts : current_mounts(), made, around.mounts);
    }
    return around;
}

std::map<std::string, std::string> other_facts_in(const std::string& status) {
    static const Strings read_elsewhere =
        split("Name Uid Gid Groups Cap NoNewPrivs Seccomp Tracer");
    static const Strings noise =
        split("State Tgid Ngid Pid PPid FDSize NS Kthread Vm Rss Hugetlb CoreDumping THP_ Threads "
              "Sig ShdPnd Cpus_ Mems_ voluntary_ nonvoluntary_");
    std::map<std::string, std::string> facts;
    for (const std::string& line : split(status, "\n")) {
        const auto colon = line.find(':');
        if (colon != std::string::npos && !starts_with_any(line, read_elsewhere) &&
            !starts_with_any(line, noise)) {
            facts[line.substr(0, colon)] = trim(line.substr(colon + 1));
        }
    }
    return facts;
}

} // namespace stackrig
