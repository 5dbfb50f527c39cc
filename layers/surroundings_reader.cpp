#include "layers/surroundings_reader.hpp"

#include "host/cgroups.hpp"
#include "host/descriptors.hpp"
#include "host/journal.hpp"
#include "host/mount_views.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>
#include <utility>

namespace stackrig {
namespace {

std::int64_t limit_in(const std::string& word) {
    // On v1, a cgroup with no limit shows the largest number that it can hold.
    constexpr std::int64_t endless = std::int64_t{1} << 62U;
    const auto number = parse_number<std::int64_t>(word);
    return number && *number < endless ? *number : Surroundings::unlimited;
}

/// How many numbers a list such as "0-3,8" has.
std::int64_t count_in(const std::string& list) {
    std::int64_t count = 0;
    for (const std::string& range : split(list, ",")) {
        const Strings ends = split(range, "-");
        count += limit_in(ends.back()) - limit_in(ends.front()) + 1;
    }
    return count;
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

/// CPU time in each 100 ms, of a quota and its period.
std::int64_t cpu_share_in(const std::string& text) {
    constexpr std::int64_t usual_period = 100'000;
    const Strings words = split(text);
    const std::int64_t quota = limit_in(words.at(0));
    return quota < 0 ? quota
                     : quota * usual_period / std::max<std::int64_t>(limit_in(words.back()), 1);
}

template <std::int64_t Usual>
std::int64_t low_weight_in(const std::string& text) {
    const std::int64_t weight = limit_in(text);
    return weight >= Usual ? Surroundings::unlimited : weight;
}

void add_cgroup_limits(const std::string& membership, Surroundings& around) {
    struct Limit {
        /// What follows a space is its key in the file, as in "8:0 rbps=max wbps=1000".
        std::string name;
        const char* controller;
        /// The line is made of these files.
        const char* files_on_v1;
        std::int64_t (*parse)(const std::string&) = limit_in;
    };
    for (const auto& [name, controller, files_on_v1, parse] :
         {Limit{"memory.max", "memory", "memory.limit_in_bytes"},
          {"memory.high", "memory", "memory.soft_limit_in_bytes"},
          {"memory.swap.max", "memory", "memory.memsw.limit_in_bytes"},
          {"hugetlb.2MB.max", "hugetlb", "hugetlb.2MB.limit_in_bytes"},
          {"hugetlb.1GB.max", "hugetlb", "hugetlb.1GB.limit_in_bytes"},
          {"cpu.max", "cpu", "cpu.cfs_quota_us cpu.cfs_period_us", cpu_share_in},
          {"cpu.weight", "cpu", "cpu.shares",
           cgroup_folder(membership, "cpu") ? low_weight_in<1024> : low_weight_in<100>},
          {"cpuset.cpus", "cpuset", "cpuset.cpus", count_in},
          {"cpuset.mems", "cpuset", "cpuset.mems", count_in},
          {"io.max rbps=", "blkio", "blkio.throttle.read_bps_device"},
          {"io.max wbps=", "blkio", "blkio.throttle.write_bps_device"},
          {"io.max riops=", "blkio", "blkio.throttle.read_iops_device"},
          {"io.max wiops=", "blkio", "blkio.throttle.write_iops_device"}}) {
        const Strings parts = split(name);
        const auto old = cgroup_folder(membership, controller);
        auto least = static_cast<std::uint64_t>(Surroundings::unlimited);
        for (auto folder = old ? old : cgroup_folder(membership, "");
             folder && is_within(folder->native(), "/sys/fs/cgroup");
             folder = folder->parent_path()) {
            const std::string text = trim(
                join(mapped(split(old ? files_on_v1 : parts[0]),
                            [&](const std::string& file) { return read_setting(*folder / file); }),
                     " "));
            for (const std::string& value :
                 parts.size() == 1 ? split(text, "\n") : split(text, " \n")) {
                const std::string key = old || parts.size() == 1 ? "" : parts[1];
                if (value.starts_with(key)) {
                    least = std::min<std::uint64_t>(least, parse(value.substr(key.size())));
                }
            }
        }
        around.limits[name] = static_cast<std::int64_t>(least);
    }
}

/// How it yields to the host's other processes. These come after the cgroup's limits.
void add_scheduling(const fs::path& folder, Surroundings& around) {
    const auto thread = parse_number<pid_t>(folder.filename().native()).value_or(0);
    constexpr int nicest = 19;
    const int nice = getpriority(PRIO_PROCESS, thread);
    const int policy = sched_getscheduler(thread) & ~SCHED_RESET_ON_FORK;
    around.limits["priority"] = policy == SCHED_IDLE ? 0
                                : nice > 0           ? nicest + 1 - nice
                                                     : Surroundings::unlimited;
    // SCHED_DEADLINE, and then the real-time classes, come before any niceness.
    sched_param real_time{};
    sched_getparam(thread, &real_time);
    constexpr int deadline_class = 6;
    around.limits["priority raised"] = policy == deadline_class ? 120
                                       : real_time.sched_priority > 0
                                           ? 20 + real_time.sched_priority
                                           : std::max(-nice, 0);
    // Its class for disks is in the high bits: 1 for real time, and 3 for idle.
    const long disk_class = syscall(SYS_ioprio_get, 1, thread) >> 13;
    around.limits["io-priority"] = disk_class == 3 ? 0 : Surroundings::unlimited;
    around.limits["io-priority raised"] = disk_class == 1 ? 1 : 0;
    const bool goes_first = parse_number<int>(read_setting(folder / "oom_score_adj")) > 0;
    around.limits["oom-protection"] = goes_first ? 0 : Surroundings::unlimited;
    // The cpuset speaks for a thread that has not narrowed it.
    const auto given = std::min<std::uint64_t>(around.limits["cpuset.cpus"], get_nprocs());
    cpu_set_t allowed{};
    const bool is_pinned = sched_getaffinity(thread, sizeof allowed, &allowed) == 0 &&
                           std::cmp_less(CPU_COUNT(&allowed), given);
    around.limits["cpu-affinity"] = is_pinned ? CPU_COUNT(&allowed) : Surroundings::unlimited;
}

/// Nothing can ever be run or opened in it.
bool is_a_mask(const MountView& view, const std::vector<Mount>& mounts, const fs::path& folder) {
    const auto top =
        std::ranges::find(mounts.rbegin(), mounts.rend(), fs::path(view.point), &Mount::point);
    std::error_code gone;
    return top != mounts.rend() && top->type == "tmpfs" && top->read_only &&
           fs::is_empty((folder / "root").string() + view.point, gone) && !gone;
}

/// A process's start is known only to the tick, and a file bears the time of the last one.
constexpr std::chrono::milliseconds clock_tick{10};
std::chrono::system_clock::time_point launch_began = std::chrono::system_clock::time_point::max();

/// The start of the process, or its launch's if that was earlier.
std::chrono::system_clock::time_point earliest_start(const fs::path& folder) {
    const TaskStat stat = parse_stat(read_or_empty(folder / "stat")).value_or(TaskStat{});
    return std::min(launch_began, stat.started() + clock_tick);
}

} // namespace

void note_new_launch() {
    launch_began = std::chrono::system_clock::now() - clock_tick;
}

bool is_left_by_launch(const std::string& path) {
    return !is_within(path, state_directory().native()) && without_ids(path) == printable(path) &&
           is_made_for(path, {{}, launch_began});
}

Surroundings read_surroundings(const fs::path& folder,
                               const std::optional<std::vector<Mount>>& mounts,
                               const fs::path& container) {
    const std::string membership = read_or_empty(folder / "cgroup");
    const MadeFor made{membership, earliest_start(folder)};
    Descriptors held = read_descriptors(folder, mounts, made);
    Surroundings around{mounts ? mount_views(*mounts, made, container)
                               : std::vector{MountView{"/", "/", {}}},
                        std::move(held.namespaces),
                        std::move(held.guarded),
                        {},
                        device_rules_of(membership)};
    for (MountView& view : around.mounts) {
        if (mounts && view.source.empty() && is_a_mask(view, *mounts, folder)) {
            for (const std::string guard : {"nosuid", "nodev", "noexec"}) {
                add_once(view.guards, guard);
            }
        }
        // An engine that cannot make device nodes binds the host's, and those are root's.
        if (view.point == "/dev" && view.source.empty() &&
            !(binds_hosts_nodes(*mounts) &&
              has(split(status_field(read_or_empty(folder / "status"), "Uid"), " \t"), "0"))) {
            view.guards.emplace_back("own-nodes");
        }
    }
    append(around.mounts, held.beyond_mounts);
    add_rlimits(read_or_empty(folder / "limits"), around);
    add_cgroup_limits(membership, around);
    add_scheduling(folder, around);
    for (const auto& [name, size] : mounts ? tmpfs_sizes(*mounts, made) : TmpfsSizes{}) {
        around.limits[name] = limit_in(size);
    }
    return around;
}

std::map<std::string, std::string> pin_facts(const std::vector<MountView>& views,
                                             const std::vector<Mount>& mounts) {
    std::map<std::string, std::string> facts;
    for (const MountView& view : views) {
        const MountView* below =
            view.source.empty() || has(view.guards, "ro") ? view_below(view, views) : nullptr;
        // Every cover within the host's own root can be got round in easier ways.
        if (below == nullptr || below->source.size() <= 1 || has(below->guards, "ro")) {
            continue;
        }
        fs::path above = fs::path(view.point).parent_path();
        while (above != below->point && std::ranges::count(mounts, above, &Mount::point) > 0) {
            above = above.parent_path();
        }
        facts["pin:" + view.point] = above == below->point ? "set" : "unset";
    }
    return facts;
}

std::map<std::string, std::string> guest_facts_in(const std::string& report) {
    const std::string text = replace_all(report, "\r", "");
    const Strings uids = split(status_field(text, "Uid"), " \t");
    std::map<std::string, std::string> facts;
    if (uids.empty()) {
        return facts;
    }
    const auto note = [&](const std::string& name, bool can) {
        facts["guest:" + name] = can ? "1" : "0";
    };
    note("root", has(uids, "0"));
    note("root-group", has(split(status_field(text, "Gid"), " \t"), "0"));
    note("new-privileges", status_field(text, "NoNewPrivs") != "1");
    note("unfiltered-calls", status_field(text, "Seccomp") != "2");
    facts["guest:capabilities"] = status_field(text, "CapPrm");
    facts["guest:bounding-set"] = status_field(text, "CapBnd");
    for (const std::string& line : split(text, "\n")) {
        const Strings fields = split(line, " ");
        if (fields.size() == 6 && fields[1].starts_with('/')) {
            const Strings options = split(fields[3], ",");
            const std::string point = without_ids(fields[1]);
            // A tmpfs there only covers the kernel's files, or holds the points of other mounts.
            if (fields[2] != "tmpfs" || !is_within(point, "/sys")) {
                note(point + ":write", !has(options, "ro"));
            }
            for (const std::string power : {"exec", "suid", "dev"}) {
                note(fmt::format("{}:{}", point, power), !has(options, "no" + power));
            }
        }
    }
    return facts;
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
