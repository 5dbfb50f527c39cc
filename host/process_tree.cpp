#include "host/process_tree.hpp"

#include "host/cgroups.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/systemd.hpp"
#include "host/tracer.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unistd.h>

namespace stackrig {
namespace {

bool bears_id(const Process& process, const TreeRoots& roots) {
    const auto in = [&](const char* file, std::string_view before = "") {
        const std::string text = process.read(file);
        return std::ranges::any_of(roots.ids, [&](const std::string& id) {
            return contains(text, std::string(before) + id);
        });
    };
    return !roots.ids.empty() &&
           (in("cgroup") || in("environ", id_variable) || (roots.by_command_line && in("cmdline")));
}

std::optional<TaskStat> stat_of(const Process& process) {
    return parse_stat(process.read("stat"));
}

/// On a quiet host most processes are the kernel's, and one read names them all.
std::vector<pid_t> pids_outside_the_kernel() {
    constexpr pid_t kthreadd = 2;
    std::vector<pid_t> pids = all_pids();
    const fs::path folder = proc_path(kthreadd) / "task" / std::to_string(kthreadd);
    if (parse_stat(read_file(folder / "stat").value_or("")).value_or(TaskStat{}).of_kernel) {
        const Strings words = split(read_file(folder / "children").value_or(""));
        const std::set<std::string> kernels(words.begin(), words.end());
        std::erase_if(pids, [&](pid_t pid) { return kernels.contains(std::to_string(pid)); });
    }
    return pids;
}

} // namespace

std::vector<Process> find_process_tree(const TreeRoots& roots) {
    std::vector<Process> family;
    std::multimap<pid_t, pid_t> children;
    for (const pid_t pid : pids_outside_the_kernel()) {
        auto process = Process::open(pid);
        const auto stat = process ? stat_of(*process) : std::nullopt;
        if (!process || !stat || stat->of_kernel) {
            continue;
        }
        if (has(roots.ancestors, pid) || (pid != getpid() && bears_id(*process, roots))) {
            family.push_back(std::move(*process));
        } else {
            children.emplace(stat->parent, pid);
        }
    }
    for (std::size_t i = 0; i < family.size(); ++i) {
        const pid_t parent = family[i].pid();
        for (auto [at, end] = children.equal_range(parent); at != end; ++at) {
            // The PID may have gone to someone else since the scan.
            auto child = Process::open(at->second);
            if (child && stat_of(*child).value_or(TaskStat{}).parent == parent) {
                family.push_back(std::move(*child));
            }
        }
    }
    std::erase_if(family,
                  [](const Process& each) { return !each.alive() || each.pid() == getpid(); });
    return family;
}

Strings units_cgroups(const Process& process) {
    Strings cgroups;
    for (auto each = Systemd::is_running() ? Process::open(process.pid()) : std::nullopt; each;
         each = Process::open(stat_of(*each).value_or(TaskStat{}).parent)) {
        std::string& path = cgroups.emplace_back();
        // Only v1 has the named hierarchy, and there it is the one that counts.
        for (const std::string& line : split(each->read("cgroup"), "\n")) {
            if (contains(line, ":name=systemd:") || (path.empty() && line.starts_with("0::"))) {
                path = line.substr(line.find(":/") + 1);
            }
        }
    }
    return cgroups;
}

void sweep(const std::string& id) {
    const SignalBlocker blocker;
    std::string left;
    const auto swept = [&] {
        left.clear();
        for (const Process& process : find_process_tree({.ids = {id}})) {
            kill_outright(process);
            left = "process " + std::to_string(process.pid());
        }
        for (const fs::path& cgroup : cgroups_named(id)) {
            if (rmdir(cgroup.c_str()) != 0 && errno != ENOENT) {
                // On v1, a frozen process does not die until it is thawed.
                write_setting(cgroup / "freezer.state", "THAWED");
                left = "cgroup " + cgroup.string();
            }
        }
        return left.empty();
    };
    if (!wait_until(swept, after(Seconds{30}))) {
        throw Error("cannot remove " + left);
    }
}

} // namespace stackrig
