#include "inspect/running_sandboxes.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_process.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr std::size_t shortest_container_id = 12;
/// A process that has not become its command by this age is read as it is.
constexpr Seconds longest_start{20};
constexpr const char* hex_digits = "0123456789abcdef";

/// What the search needs of a process. It holds no pidfd, since a host may have thousands.
struct Seen {
    pid_t parent = 0;
    std::string program;
    Strings words;
    std::string cgroup;
    std::string mount_namespace;
    bool is_init = false;
    /// The device and inode of its root directory.
    std::string root = {};
    std::string pid_namespace = {};
    bool only_forked = false;
    bool is_young = false;
    /// The innermost container that it is in, by its cgroup.
    const Engine* engine = nullptr;
    std::string container = {};
    /// For that engine and for each that is found by its process: the first match that it meets.
    std::map<const Engine*, std::size_t> meets = {};
};

/// On cgroup v1, the hierarchy that has a container's ID is the one with the longest path.
std::string cgroup_of(const Process& process) {
    std::string longest;
    for (const std::string& line : split(process.read("cgroup"), "\n")) {
        const std::string path = line.substr(line.find(":/") + 1);
        longest = path.size() > longest.size() ? path : longest;
    }
    return longest;
}

std::string root_of(pid_t pid) {
    // The sandbox may serve its own root, and must not be able to keep the rig waiting.
    struct statx info{};
    statx(AT_FDCWD, (proc_path(pid) / "root").c_str(), AT_STATX_DONT_SYNC, STATX_INO, &info);
    return fmt::format("{}:{}:{}", info.stx_dev_major, info.stx_dev_minor, info.stx_ino);
}

bool is_audited(const Engine& engine) {
    return engine.audit.has_value();
}

bool is_found_by_process(const Engine& engine) {
    return engine.audit->cgroups.empty() && engine.audit->parent.empty();
}

void find_container(Seen& seen, const std::vector<Engine>& engines) {
    std::size_t deepest = 0;
    for (const Engine& engine : engines) {
        for (const std::string& mark : engine.audit->cgroups) {
            // A mark that ends in * is followed by other folders, and then by the ID.
            const bool skips = mark.ends_with('*');
            const auto at = seen.cgroup.rfind(skips ? mark.substr(0, mark.size() - 1) : mark);
            if (at == std::string::npos) {
                continue;
            }
            const std::size_t start = skips ? seen.cgroup.rfind('/') + 1 : at + mark.size();
            const std::string rest = seen.cgroup.substr(start);
            const std::string id = rest.substr(0, rest.find_first_not_of(hex_digits));
            if (id.size() >= shortest_container_id && start > deepest) {
                deepest = start;
                seen.engine = &engine;
                seen.container = id;
            }
        }
    }
}

std::optional<Seen> look_at(pid_t pid, const std::vector<Engine>& engines) {
    const auto process = Process::open(pid);
    const auto stat = process ? parse_stat(process->read("stat")) : std::nullopt;
    if (!process || !stat || stat->of_kernel || !process->alive()) {
        return std::nullopt;
    }
    std::error_code ignored;
    Seen seen{.parent = stat->parent,
              .program = process->program().filename(),
              .words = process->arguments(),
              .cgroup = cgroup_of(*process),
              .mount_namespace = fs::read_symlink(proc_path(pid) / "ns/mnt", ignored),
              .is_init = process->is_init(),
              .root = root_of(pid),
              .pid_namespace = fs::read_symlink(proc_path(pid) / "ns/pid", ignored),
              .only_forked = stat->only_forked,
              .is_young = std::chrono::system_clock::now() - stat->started() < longest_start};
    find_container(seen, engines);
    for (const Engine& engine : engines) {
        if (&engine == seen.engine || is_found_by_process(engine)) {
            const auto match =
                std::ranges::find_if(engine.processes, [&](const ProcessMatch& each) {
                    return matches(each, *process);
                });
            if (match != engine.processes.end()) {
                seen.meets[&engine] = static_cast<std::size_t>(match - engine.processes.begin());
            }
        }
    }
    return seen;
}

/// One is of its program and arguments, and one of its program and service.
Strings signatures_of(const Seen& seen) {
    const std::string unit = fs::path(seen.cgroup).filename();
    Strings words = seen.words;
    words.resize(std::max<std::size_t>(words.size(), 1));
    words[0] = seen.program;
    Strings texts{shell_line(words)};
    if (unit.ends_with(".service")) {
        texts.push_back(unit + "/" + seen.program);
    }
    return mapped(texts, [](const std::string& text) { return sha256(text).substr(0, 16); });
}

std::string value_of_flag(const Strings& words, const Strings& flags) {
    for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
        for (const std::string& flag : flags) {
            if (is_flag(*word, flag) && (*word != flag || word + 1 != words.end())) {
                const std::string value =
                    *word == flag ? *(word + 1) : word->substr(flag.size() + 1);
                // As in QEMU's "guest=web,debug-threads=on".
                const std::string first = value.substr(0, value.find(','));
                return first.substr(first.find('=') + 1);
            }
        }
    }
    return {};
}

class Search {
public:
    explicit Search(const std::vector<Engine>& engines) : engines_(engines) {
        for (const pid_t pid : all_pids()) {
            if (auto seen = look_at(pid, engines)) {
                first_child_.try_emplace(seen->parent, pid);
                all_.emplace(pid, std::move(*seen));
            }
        }
    }

    RunningOnHost sandboxes() {
        std::map<std::string, std::vector<pid_t>> containers;
        for (const auto& [pid, seen] : all_) {
            containers[seen.container].push_back(pid);
        }
        containers.erase("");
        containers.erase(all_.at(getpid()).container);
        for (const auto& [id, members] : containers) {
            add_container(id, members);
        }
        for (const auto& [pid, seen] : all_) {
            add_if_launched(pid, seen);
        }
        for (const auto& [pid, seen] : all_) {
            if (starts_sandbox(seen) && seen.container.empty() && !is_helper(seen) &&
                !is_within_found(pid)) {
                add("other", plain_name(pid, {}), pid);
            }
        }
        for (const auto& [pid, seen] : all_) {
            if (is_helper(seen)) {
                add_helper(pid, seen);
            }
        }
        RunningOnHost running{{}, add_members()};
        std::erase_if(found_, [&](const RunningSandbox& each) {
            return !each.has_guest && is_starting(each.pid) && starting_.insert(each.pid).second;
        });
        std::ranges::stable_sort(found_, {}, [](const RunningSandbox& each) {
            return std::tie(each.engine, each.name);
        });
        running.sandboxes = found_;
        return running;
    }

    /// The engine processes of the sandboxes that were left out, since they are still being set up.
    [[nodiscard]] const std::set<pid_t>& starting() const { return starting_; }

private:
    /// A runtime enters a container's cgroup first, and then forks into its namespaces, and it
    /// holds all its privileges until just before the command's exec.
    [[nodiscard]] bool is_starting(pid_t pid) const {
        const Seen& seen = all_.at(pid);
        const Seen& parent = parent_of(seen);
        const bool is_outside = seen.mount_namespace == all_.at(getpid()).mount_namespace;
        return seen.is_young &&
               (is_outside ? !seen.container.empty()
                           : seen.only_forked && (parent.mount_namespace != seen.mount_namespace ||
                                                  parent.pid_namespace != seen.pid_namespace));
    }

    /// Gives each process to the innermost sandbox that it is in. Returns the others' signatures.
    std::set<std::string> add_members() {
        const Seen& own = all_.at(getpid());
        std::map<std::string, RunningSandbox*> by_mark;
        std::map<pid_t, RunningSandbox*> by_pid;
        for (RunningSandbox& sandbox : found_) {
            const Seen& seen = all_.at(sandbox.pid);
            by_pid[sandbox.pid] = &sandbox;
            sandbox.signatures = signatures_of(seen);
            // The containers of a pod may share a PID namespace, and the first of them takes it.
            for (const std::string& mark :
                 {seen.mount_namespace, seen.container, seen.pid_namespace}) {
                by_mark.try_emplace(mark, &sandbox);
            }
        }
        for (const std::string& mark :
             {own.mount_namespace, own.container, own.pid_namespace, std::string()}) {
            by_mark.erase(mark);
        }
        std::set<std::string> others;
        for (const auto& [pid, seen] : all_) {
            RunningSandbox* home = nullptr;
            // The one that holds a pod's namespaces open is in a container that is no sandbox.
            const bool is_elsewhere = !seen.container.empty() && seen.container != own.container &&
                                      !by_mark.contains(seen.container);
            for (const std::string& mark :
                 {seen.pid_namespace, seen.container, seen.mount_namespace}) {
                home = by_mark.contains(mark) ? by_mark.at(mark) : home;
            }
            if (home == nullptr && !is_elsewhere && !by_pid.contains(pid)) {
                const Strings signatures = signatures_of(seen);
                others.insert(signatures.begin(), signatures.end());
            } else if (home != nullptr && !is_elsewhere && !home->has_guest &&
                       !by_pid.contains(pid) && !is_starting(pid) && !launchers_.contains(pid)) {
                home->members.push_back(pid);
            }
        }
        return others;
    }

    const Seen& parent_of(const Seen& seen) const {
        static const Seen none;
        const auto parent = all_.find(seen.parent);
        return parent == all_.end() ? none : parent->second;
    }

    void add(const std::string& engine, const std::string& name, pid_t pid) {
        const auto& meets = all_.at(pid).meets;
        found_.push_back(
            {engine, printable(name), pid, std::ranges::any_of(meets, [](const auto& each) {
                 return is_found_by_process(*each.first);
             })});
        pids_.insert(pid);
        namespaces_.insert(all_.at(pid).mount_namespace);
    }

    /// A container in the host's PID namespace has no init, and still has a root of its own.
    [[nodiscard]] bool starts_sandbox(const Seen& seen) const {
        const Seen& parent = parent_of(seen);
        return seen.is_init ||
               (seen.parent != 0 && seen.mount_namespace != parent.mount_namespace &&
                seen.root != parent.root && seen.root != all_.at(getpid()).root &&
                !namespaces_.contains(seen.mount_namespace));
    }

    /// Outside a container, the two have the sandbox's ID as their last word.
    void add_helper(pid_t pid, const Seen& helper) {
        for (RunningSandbox& sandbox : found_) {
            const Seen& own = all_.at(sandbox.pid);
            if (sandbox.has_guest && own.container == helper.container &&
                (!own.container.empty() ||
                 (!own.words.empty() && own.words.back() == helper.words.back()))) {
                sandbox.helpers.push_back(pid);
            }
        }
    }

    [[nodiscard]] bool is_within_found(pid_t pid) const {
        for (std::size_t left = all_.size(); left > 0 && all_.contains(pid); --left) {
            if (pids_.contains(pid)) {
                return true;
            }
            pid = all_.at(pid).parent;
        }
        return false;
    }

    [[nodiscard]] bool is_helper(const Seen& seen) const {
        return !seen.words.empty() && std::ranges::any_of(engines_, [&](const Engine& engine) {
            return has(engine.audit->helpers, fs::path(seen.words[0]).filename().string());
        });
    }

    /// Code in a container chooses its processes' names, and cannot choose their parents. So only a
    /// process that was started from outside can be the engine process.
    void add_container(const std::string& id, const std::vector<pid_t>& members) {
        const Engine* engine = all_.at(members.front()).engine;
        const pid_t pid = *std::ranges::min_element(members, {}, [&](pid_t each) {
            const Seen& seen = all_.at(each);
            const auto match = seen.meets.find(engine);
            return std::tuple(parent_of(seen).container == id,
                              match == seen.meets.end() ? SIZE_MAX : match->second);
        });
        const Seen& seen = all_.at(pid);
        const std::string owner = owner_of(seen.cgroup);
        const auto& names = names_of(*engine, owner);
        std::string name = names.contains(id) ? names.at(id) : "";
        for (const std::string& outer : split(seen.cgroup, "/-_.:")) {
            if (name.empty() && names.contains(outer)) {
                // What only holds a pod's namespaces open is no sandbox. One that runs a guest is.
                if (list_directory(proc_path(pid) / "task").size() == 1 && members.size() == 1 &&
                    has(split("pause sleep"), read_setting(proc_path(pid) / "comm"))) {
                    return;
                }
                name = names.at(outer);
            }
        }
        add(engine->name,
            (owner.empty() ? "" : owner + "/") +
                (name.empty() ? id.substr(0, shortest_container_id) : name),
            pid);
    }

    /// The user whose session holds the cgroup, if it is not root.
    static std::string owner_of(const std::string& cgroup) {
        const std::string start = "/user.slice/user-";
        const std::string rest = cgroup.starts_with(start) ? cgroup.substr(start.size()) : "";
        const auto account = find_account(rest.substr(0, rest.find('.')));
        return account && account->uid != 0 ? account->name : "";
    }

    const std::map<std::string, std::string>& names_of(const Engine& engine,
                                                       const std::string& owner) {
        const auto [entry, fresh] = names_.try_emplace({&engine, owner});
        if (fresh && !engine.audit->names.empty()) {
            Engine asked = engine;
            asked.user = owner;
            for (const std::string& line :
                 split(run(engine_command(asked, engine.audit->names, "audit"), Seconds{60}).out,
                       "\n")) {
                entry->second[line.substr(0, line.find(' '))] = line.substr(line.find(' ') + 1);
            }
        }
        return entry->second;
    }

    void add_if_launched(pid_t pid, const Seen& seen) {
        const Seen& parent = parent_of(seen);
        for (const Engine& engine : engines_) {
            const AuditHints& hints = *engine.audit;
            const bool by_process = is_found_by_process(engine) && seen.meets.contains(&engine) &&
                                    !parent.meets.contains(&engine);
            const bool by_parent = parent.program == hints.parent && !hints.parent.empty() &&
                                   parent.container == seen.container &&
                                   parent.mount_namespace != seen.mount_namespace;
            // A process that has joined a sandbox since has the same parent and namespace.
            if (!pids_.contains(pid) &&
                (by_process || (by_parent && (namespaces_.insert(seen.mount_namespace).second)))) {
                pids_.insert(pid);
                add(engine.name, plain_name(pid, hints.name_flags),
                    below_launcher(pid, hints.parent));
            }
        }
    }

    /// A launcher may stay as its sandbox's init, and confine only the child that it starts.
    pid_t below_launcher(pid_t pid, const std::string& launcher) {
        while (all_.at(pid).program == launcher && first_child_.contains(pid)) {
            launchers_.insert(pid);
            pid = first_child_.at(pid);
        }
        return pid;
    }

    /// By a flag, or else by a cgroup that is its own or its service's, or else by its PID.
    [[nodiscard]] std::string plain_name(pid_t pid, const Strings& flags) const {
        const Seen& seen = all_.at(pid);
        for (const Seen* each : {&seen, &parent_of(seen)}) {
            if (std::string name = value_of_flag(each->words, flags); !name.empty()) {
                return name;
            }
        }
        const std::string leaf = fs::path(seen.cgroup).filename();
        const bool is_own =
            seen.cgroup != parent_of(seen).cgroup && seen.cgroup != all_.at(getpid()).cgroup;
        return !leaf.empty() && (is_own || leaf.ends_with(".service"))
                   ? leaf
                   : "PID " + std::to_string(pid);
    }

    const std::vector<Engine>& engines_;
    std::map<pid_t, Seen> all_;
    std::map<pid_t, pid_t> first_child_;
    std::map<std::pair<const Engine*, std::string>, std::map<std::string, std::string>> names_;
    std::set<std::string> namespaces_;
    std::set<pid_t> pids_;
    std::set<pid_t> launchers_;
    std::set<pid_t> starting_;
    std::vector<RunningSandbox> found_;
};

} // namespace

RunningOnHost find_running_sandboxes(const std::vector<Engine>& engines) {
    std::vector<Engine> known = filtered(engines, is_audited);
    Search first(known);
    RunningOnHost running = first.sandboxes();
    if (first.starting().empty()) {
        return running;
    }
    // On a busy host some sandbox is always starting, so only these are waited for.
    const auto has_started = [](pid_t pid) {
        const auto stat = parse_stat(read_or_empty(proc_path(pid) / "stat"));
        return !stat || stat->dead ||
               std::chrono::system_clock::now() - stat->started() >= longest_start ||
               (!stat->only_forked && root_of(pid) != root_of(getpid()));
    };
    wait_until([&] { return std::ranges::all_of(first.starting(), has_started); },
               after(longest_start));
    return Search(known).sandboxes();
}

std::vector<RunningSandbox> describe_running(std::vector<Engine> engines,
                                             std::vector<RunningSandbox> chosen) {
    for (Engine& engine : engines) {
        if (engine.audit) {
            engine.audit->names.clear();
        }
    }
    const std::vector<Engine> known = filtered(engines, is_audited);
    const RunningOnHost running = Search(known).sandboxes();
    for (const RunningSandbox& each : running.sandboxes) {
        if (const auto own = std::ranges::find(chosen, each.pid, &RunningSandbox::pid);
            own != chosen.end()) {
            own->has_guest = each.has_guest;
            own->helpers = each.helpers;
        }
    }
    return chosen;
}

} // namespace stackrig
