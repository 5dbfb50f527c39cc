#include "layers/thread.hpp"

#include "host/child.hpp"
#include "host/files.hpp"
#include "host/tracer.hpp"
#include "layers/filter_profile.hpp"
#include "layers/layer.hpp"
#include "layers/surroundings_reader.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tuple>
#include <unistd.h>

namespace stackrig {
namespace {

std::optional<TaskStat> living_stat(const fs::path& folder) {
    auto stat = parse_stat(read_or_empty(folder / "stat"));
    return stat && !stat->dead && !stat->of_kernel ? stat : std::nullopt;
}

std::vector<std::uint32_t> ids_in(const Task& task, const char* key) {
    return mapped(split(status_field(task.status, key)), [&](const std::string& word) {
        return parse_number<std::uint32_t>(word).value_or(0);
    });
}

bool is_traced(const std::string& status) {
    const auto tracer = parse_number<pid_t>(status_field(status, "TracerPid"));
    return tracer > 0 && tracer != getpid();
}

std::optional<Inode> inode_of(const fs::path& path) {
    struct stat info{};
    return stat(path.c_str(), &info) == 0 ? std::optional(Inode{info.st_dev, info.st_ino})
                                          : std::nullopt;
}

/// How many other namespaces of that kind the processes above have, beside the launchers'.
std::size_t count_outer(const Inode& inode, const std::string& link,
                        const std::vector<fs::path>& ancestors,
                        const std::vector<std::optional<Inode>>& launchers) {
    std::set<Inode> outer;
    for (const fs::path& above : ancestors) {
        if (const auto theirs = inode_of(above / link);
            theirs && theirs != inode && !has(launchers, theirs)) {
            outer.insert(*theirs);
        }
    }
    return outer.size();
}

/// What was read for the earlier threads of a process.
struct Known {
    /// The kernel lets no thread differ from the others in its user, PID or time namespace.
    std::optional<Posture::UserNs> user_ns;
    std::map<std::string, Inode> inodes;
    /// By their mount namespace and root directory.
    std::map<std::array<Inode, 2>, Thread> mounts;
    std::map<Inode, bool> has_network;
    std::optional<std::vector<fs::path>> ancestors;
    std::map<Inode, std::size_t> outer_counts;
};

/// Leaves the thread's own inodes in `known`.
std::optional<Posture::Isolation> read_isolation(const fs::path& folder, Known& known) {
    Posture::Isolation own;
    for (const auto& [link, theirs] : launchers_inodes()) {
        const bool is_known = known.inodes.contains(link) &&
                              (link == "ns/user" || link == "ns/pid" || link == "ns/time");
        const auto inode = is_known ? known.inodes.at(link) : inode_of(folder / link);
        if (!inode) {
            return std::nullopt;
        }
        known.inodes[link] = *inode;
        if (has(theirs, inode)) {
            continue;
        }
        std::string name = fs::path(link).filename();
        if (link == "root") {
            own.root_directory = true;
        } else {
            own.namespaces.push_back(name);
        }
        if (!known.ancestors) {
            known.ancestors = ancestors_of(folder);
        }
        const auto [outer, fresh] = known.outer_counts.try_emplace(*inode);
        if (fresh) {
            outer->second = count_outer(*inode, link, *known.ancestors, theirs);
        }
        for (std::size_t left = outer->second; left > 0; --left) {
            own.namespaces.push_back(name.insert(0, "inner "));
        }
    }
    return own;
}

/// The first process above it that is in a PID namespace, if that one has other mounts than it.
fs::path container_around(Known& known) {
    const std::vector<fs::path> inside =
        filtered(known.ancestors.value_or(std::vector<fs::path>{}), [](const fs::path& each) {
            const auto space = inode_of(each / "ns/pid");
            return space && !has(launchers_inodes().at("ns/pid"), space);
        });
    const auto mounts = inside.empty() ? std::nullopt : inode_of(inside.back() / "ns/mnt");
    return mounts && mounts != known.inodes["ns/mnt"] ? inside.back() : fs::path();
}

void add_surroundings(const fs::path& folder, Thread& thread, Known& known) {
    const auto [entry, fresh] =
        known.mounts.try_emplace({known.inodes["ns/mnt"], known.inodes["root"]});
    Thread& first = entry->second;
    if (fresh) {
        std::optional<std::vector<Mount>> mounts;
        if (has(thread.own->namespaces, "mnt") || thread.own->root_directory) {
            mounts = parse_mountinfo(read_or_empty(folder / "mountinfo"));
        }
        if (has(thread.own->namespaces, "mnt")) {
            first.mounts = mount_guards(*mounts);
            first.mount_view = mounts_digest(*mounts);
            first.mount_table = whole_digest(*mounts);
            first.bound = std::make_shared<const BoundPaths>(bound_paths(*mounts));
        }
        if (thread.own->root_directory) {
            // Above the root of a mount namespace there is nothing, and above a chroot there is.
            first.facts["Root"] =
                inode_of(folder / "root/..") == known.inodes["root"] ? "top" : "chroot";
        }
        first.around = {std::make_shared<const Surroundings>(
            read_surroundings(folder, mounts, container_around(known)))};
        if (mounts) {
            first.facts.merge(pin_facts(first.around->mounts, *mounts));
        }
    }
    std::tie(thread.mounts, thread.mount_view, thread.mount_table, thread.bound, thread.around) =
        std::tie(first.mounts, first.mount_view, first.mount_table, first.bound, first.around);
    thread.facts.insert(first.facts.begin(), first.facts.end());
}

bool has_an_interface(const fs::path& folder) {
    // The kernel puts these in every new namespace, and they lead nowhere.
    static const Strings idle =
        split("erspan0 gre0 gretap0 ip6_vti0 ip6gre0 ip6tnl0 ip_vti0 lo sit0 tunl0");
    return std::ranges::any_of(
        split(read_or_empty(folder / "net/dev"), "\n"), [](const std::string& line) {
            return contains(line, ":") && !has(idle, split(line, " :").at(0));
        });
}

std::optional<Thread> read_thread(const fs::path& folder, Known& known) {
    const Task task{.folder = folder, .status = read_or_empty(folder / "status")};
    Thread thread;
    thread.id = parse_number<pid_t>(folder.filename().native()).value_or(0);
    for (const LayerId id : all_layers) {
        if (id == LayerId::user_ns && known.user_ns) {
            thread.user_ns = *known.user_ns;
        } else if (!layer(id).read(task, thread)) {
            thread.unread.push_back(id);
        }
    }
    thread.ids = {
        .uids = ids_in(task, "Uid"), .gids = ids_in(task, "Gid"), .groups = ids_in(task, "Groups")};
    thread.traced = is_traced(task.status);
    thread.facts = other_facts_in(task.status);
    thread.own = read_isolation(folder, known);
    if (thread.own) {
        add_surroundings(folder, thread, known);
    }
    if (const auto flags = parse_number<unsigned>(read_setting(folder / "personality"), 16)) {
        thread.facts["address-randomisation"] = (*flags & ADDR_NO_RANDOMIZE) == 0 ? "set" : "unset";
    }
    if (thread.own && has(thread.own->namespaces, "net")) {
        const auto [entry, fresh] = known.has_network.try_emplace(known.inodes["ns/net"]);
        entry->second = fresh ? has_an_interface(folder) : entry->second;
        thread.facts["no-network"] = entry->second ? "unset" : "set";
    }
    // This comes last: a thread that began to exit meanwhile has shown made-up values.
    const auto stat = living_stat(folder);
    if (!stat) {
        known = {};
        return std::nullopt;
    }
    if (thread.was_read(LayerId::user_ns)) {
        known.user_ns = thread.user_ns;
    }
    thread.name = stat->name;
    return thread;
}

/// The thread's filters in hex, or nothing if they cannot be read.
std::optional<Strings> dump(pid_t thread) {
    Strings filters;
    for (unsigned long index = 0;; ++index) {
        Filter filter(BPF_MAXINSNS);
        const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, index, filter.data());
        if (length < 0) {
            return errno == ENOENT ? std::optional(filters) : std::nullopt;
        }
        filter.resize(static_cast<std::size_t>(length));
        std::string& hex = filters.emplace_back();
        for (const unsigned char byte : bytes_of(filter)) {
            hex += "0123456789abcdef"[byte / 16];
            hex += "0123456789abcdef"[byte % 16];
        }
    }
}

/// Threads and launches mostly have the same filters, and a walk takes a while.
std::shared_ptr<const SeenFilter> walked(const std::string& hex) {
    static std::map<std::string, std::shared_ptr<const SeenFilter>> known;
    constexpr std::size_t most_remembered = 64;
    if (known.size() > most_remembered) {
        known.clear();
    }
    auto& seen = known[hex];
    if (!seen) {
        std::string bytes;
        for (std::size_t i = 0; i + 1 < hex.size(); i += 2) {
            bytes += static_cast<char>(parse_number<int>({&hex[i], 2}, 16).value_or(0));
        }
        const Filter program = filter_from(bytes);
        seen = std::make_shared<const SeenFilter>(SeenFilter{program, refused_by(program)});
    }
    return seen;
}

/// Stands for the filters of the line before, so that many threads make no more text than one.
const std::string ditto = "=";

/// Nothing if the thread cannot be read.
std::optional<Strings> stop_and_dump(pid_t thread) {
    int status = 0;
    if (ptrace(PTRACE_SEIZE, thread, nullptr, 0L) != 0 ||
        ptrace(PTRACE_INTERRUPT, thread, nullptr, 0L) != 0 ||
        waitpid(thread, &status, __WALL) < 0 || !WIFSTOPPED(status)) {
        return std::nullopt;
    }
    auto filters = dump(thread);
    restart_unnoticed(thread);
    // If a signal stopped it first, that signal must still reach it.
    const bool by_signal = (static_cast<unsigned>(status) >> 16U) == 0;
    ptrace(PTRACE_DETACH, thread, nullptr, by_signal ? long{WSTOPSIG(status)} : 0L);
    return filters;
}

} // namespace

std::map<std::string, std::vector<std::optional<Inode>>>& launchers_inodes() {
    static std::map<std::string, std::vector<std::optional<Inode>>> launchers = [] {
        std::map<std::string, std::vector<std::optional<Inode>>> all;
        for (const std::string link : {"ns/cgroup", "ns/ipc", "ns/mnt", "ns/net", "ns/pid",
                                       "ns/time", "ns/user", "ns/uts", "root"}) {
            // A kernel may be built without a kind of namespace.
            if (const auto own = inode_of("/proc/self/" + link)) {
                all[link] = {own, inode_of(proc_path(1) / link)};
            }
        }
        return all;
    }();
    return launchers;
}

void Thread::set_filters(const SeenFilters& seen) {
    filters = seen;
    seccomp.refused = refused_calls(seen);
}

std::optional<Thread> read_thread(const fs::path& folder) {
    Known known;
    return read_thread(folder, known);
}

std::optional<ProcessPosture> read_posture(const Process& process) {
    ProcessPosture posture{.pid = process.pid(),
                           .program = {},
                           .command = join(process.arguments(), " "),
                           .threads = {},
                           .worker = is_worker(proc_path(process.pid()))};
    // Threads start during a read, so list them again until no new one shows.
    constexpr int most_rounds = 4;
    std::set<std::string> seen;
    Known known;
    for (int round = 0; round < most_rounds; ++round) {
        const std::size_t before = seen.size();
        for (const fs::path& folder : list_directory(proc_path(process.pid()) / "task")) {
            if (auto thread =
                    seen.insert(folder).second ? read_thread(folder, known) : std::nullopt) {
                // A leader that has ended before the other threads no longer shows its program.
                posture.program = posture.program.empty() ? program_in(folder) : posture.program;
                posture.threads.push_back(std::move(*thread));
            }
        }
        if (seen.size() == before) {
            break;
        }
    }
    if (posture.threads.empty() || !process.alive()) {
        return std::nullopt;
    }
    return posture;
}

Threads threads_of(const std::vector<ProcessPosture>& postures) {
    Threads threads;
    for (const ProcessPosture& posture : postures) {
        append(threads, posture.threads);
    }
    return threads;
}

void add_kinds(ThreadKinds& kinds, Role role, const ProcessPosture& process) {
    for (const Thread& thread : process.threads) {
        add_once(kinds, {role, printable(process.program), printable(thread.name),
                         static_cast<const Posture&>(thread), process.worker, thread.traced});
    }
}

void read_filters(ProcessPosture& posture) {
    std::map<std::string, Thread*> filtered;
    for (Thread& thread : posture.threads) {
        // A thread can have only one tracer.
        if (thread.seccomp.filters > 0 && !thread.traced) {
            filtered[std::to_string(thread.id)] = &thread;
        }
    }
    // A thread in an unbreakable sleep never stops, and only its tracer's death lets go of it.
    const std::string answer =
        filtered.empty()
            ? ""
            : answer_from_child(
                  [&] {
                      std::string lines;
                      std::optional<Strings> before;
                      for (const auto& [id, thread] : filtered) {
                          if (auto filters = stop_and_dump(thread->id)) {
                              lines += id + " " +
                                       (filters == before ? ditto : join(*filters, " ")) + "\n";
                              before = std::move(filters);
                          }
                      }
                      return lines;
                  },
                  Seconds{30});
    SeenFilters filters;
    for (const std::string& line : split(answer, "\n")) {
        const Strings words = split(line);
        const auto found = filtered.find(words.at(0));
        if (found == filtered.end()) {
            return;
        }
        if (words.back() != ditto) {
            filters.clear();
            std::transform(words.begin() + 1, words.end(), std::back_inserter(filters), walked);
        }
        found->second->set_filters(filters);
    }
    for (const auto& [id, thread] : filtered) {
        // The sandbox may have begun to trace it since it was read.
        thread->traced =
            !thread->filters && is_traced(read_or_empty(task_directory(thread->id) / "status"));
    }
    // One that has ended meanwhile is no gap in what was read.
    std::erase_if(posture.threads, [&](const Thread& thread) {
        return thread.seccomp.filters > 0 && !thread.filters &&
               !living_stat(proc_path(posture.pid) / "task" / std::to_string(thread.id));
    });
}

std::optional<SeenFilters> filters_of_stopped(pid_t thread) {
    const auto dumped = dump(thread);
    if (!dumped) {
        return std::nullopt;
    }
    return mapped(*dumped, walked);
}

} // namespace stackrig
