#include "host/descriptors.hpp"

#include "host/process.hpp"

#include <algorithm>
#include <climits>
#include <fcntl.h>
#include <fmt/format.h>
#include <map>
#include <sys/xattr.h>
#include <unistd.h>

namespace stackrig {
namespace {

std::string target_of(const fs::path& link) {
    // `fs::read_symlink` looks each link up twice, and a sandbox may hold thousands.
    std::array<char, PATH_MAX> target{};
    std::ignore = readlink(link.c_str(), target.data(), target.size() - 1);
    return target.data();
}

bool has_left(const fs::path& process, const std::string& kind) {
    return target_of(process / "ns" / kind) != target_of("/proc/self/ns/" + kind);
}

/// Whether the socket is in the rig's network namespace. Only its own protocol's table is read,
/// since the kernel takes milliseconds to list TCP's.
bool is_hosts_socket(const std::string& protocol, const std::string& inode) {
    static const std::map<std::string, std::pair<const char*, std::size_t>> tables{
        {"UNIX", {"unix", 6}},    {"UNIX-STREAM", {"unix", 6}}, {"TCP", {"tcp", 9}},
        {"TCPv6", {"tcp6", 9}},   {"UDP", {"udp", 9}},          {"UDPv6", {"udp6", 9}},
        {"RAW", {"raw", 9}},      {"RAWv6", {"raw6", 9}},       {"NETLINK", {"netlink", 9}},
        {"PACKET", {"packet", 8}}};
    const auto table = tables.find(protocol);
    if (table == tables.end()) {
        return false;
    }
    const auto& [file, column] = table->second;
    return std::ranges::any_of(split(read_or_empty(fs::path("/proc/self/net") / file), "\n"),
                               [&, place = column](const std::string& line) {
                                   const Strings words = split(line);
                                   return words.size() > place && words[place] == inode;
                               });
}

std::string protocol_of(const fs::path& link) {
    std::array<char, 32> name{};
    getxattr(link.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
    return name.data();
}

/// Nothing for a worker, which has all that its parent had when it was forked.
Strings files_of_parent(const fs::path& process) {
    const auto parent =
        Process::open(parse_stat(read_or_empty(process / "stat")).value_or(TaskStat{}).parent);
    return parent && !is_worker(process) ? parent->open_files() : Strings{};
}

bool is_open_to_all(const fs::path& path, std::uint64_t flags) {
    // The bits of an owner or a group take the place of everyone's.
    const unsigned needed = ((flags & O_ACCMODE) == O_WRONLY ? 0U : 0444U) |
                            ((flags & O_ACCMODE) == O_RDONLY ? 0U : 0222U);
    bool is_open = (status_of(path).stx_mode & needed) == needed;
    for (fs::path above = path; is_open && above.has_relative_path();) {
        above = above.parent_path();
        is_open = (status_of(above).stx_mode & 0111U) == 0111U;
    }
    return is_open;
}

/// What of the host's the working directory leads to, if the process's root does not lead to it.
std::optional<std::string> stray_directory(const fs::path& process, const MadeFor& made) {
    const std::string root = target_of(process / "root");
    const std::string directory = target_of(process / "cwd");
    const auto identity = [](const std::string& path) {
        const struct statx info = status_of(path + "/.");
        return std::tuple(info.stx_dev_major, info.stx_dev_minor, info.stx_ino);
    };
    const auto own = identity(process / "cwd");
    if (root.empty() || own != identity(directory) || std::get<2>(own) == 0) {
        return std::nullopt;
    }
    if (!is_within(directory, root)) {
        return "/";
    }
    return own == identity((process / "root").string() + rebased(directory, root, "/")) ||
                   is_made_for(directory, made)
               ? std::nullopt
               : std::optional(without_ids(directory));
}

} // namespace

Descriptors read_descriptors(const fs::path& process,
                             const std::optional<std::vector<Mount>>& mounts, const MadeFor& made) {
    Descriptors held;
    if (const auto stray = mounts ? stray_directory(process, made) : std::nullopt) {
        held.beyond_mounts.push_back({"", *stray, {}});
    }
    std::optional<Strings> parents_files;
    std::map<std::string, int> handed;
    for (const fs::path& link : list_directory(process / "fd")) {
        const std::string target = target_of(link);
        const std::string kind = target.substr(0, target.find(':'));
        auto read = [&, info = std::string()](const char* key, int base = 10) mutable {
            info = info.empty() ? "\n" + read_or_empty(process / "fdinfo" / link.filename()) : info;
            return parse_number<std::uint64_t>(status_field(info, key), base).value_or(0);
        };
        // Its output goes wherever the launcher's does.
        const bool is_standard = parse_number<int>(link.filename().native()) <= STDERR_FILENO;
        const auto outlasts_exec = [&] {
            return !is_standard && read("ino") != 0 && (read("flags", 8) & O_CLOEXEC) == 0;
        };
        if (kind == "socket" && outlasts_exec()) {
            const std::string protocol = protocol_of(link);
            add_once(held.guarded, "socket:" + protocol);
            // Its own connections come and go, but what it was handed does not.
            if (!parents_files) {
                parents_files = files_of_parent(process);
            }
            if (has(*parents_files, target) && ++handed[protocol] > 1) {
                held.guarded.push_back(fmt::format("socket:{}:{}", protocol, handed[protocol]));
            }
            if (!has(held.namespaces, "net") && has_left(process, "net") &&
                is_hosts_socket(protocol, split(target, "[]").at(1))) {
                add_once(held.namespaces, std::string("net"));
            }
        } else if (kind == "pipe" || target.ends_with(" (deleted)")) {
            if (outlasts_exec()) {
                add_once(held.guarded, std::string(kind == "pipe" ? "pipe" : "nameless-file"));
            }
        } else if (!target.starts_with('/')) {
            if (!target.empty() && target == target_of("/proc/self/ns/" + kind) &&
                has_left(process, kind)) {
                add_once(held.namespaces, kind);
            } else if (!target.empty() && outlasts_exec()) {
                // Whatever kind it is, such as a watch on the host's files or another's namespace.
                add_once(held.guarded, split(target, ":[]").at(kind == "anon_inode" ? 1 : 0));
            }
        } else if (const struct statx info = status_of(target); info.stx_ino == read("ino")) {
            const bool is_hosts =
                !is_standard && !shows_nothing(target) && !is_made_for(target, made);
            const bool is_beyond =
                mounts &&
                std::ranges::count(*mounts, static_cast<int>(read("mnt_id")), &Mount::id) == 0;
            if (is_beyond && !is_hosts && S_ISREG(info.stx_mode) && outlasts_exec()) {
                // Its name holds the IDs of the launch.
                add_once(held.guarded, std::string("engines-file"));
            }
            if (is_beyond && (is_hosts || S_ISDIR(info.stx_mode))) {
                // From any directory of the host's, ".." leads to all the others.
                add_once(held.beyond_mounts,
                         {"", S_ISDIR(info.stx_mode) ? "/" : without_ids(target), {}});
            }
            if (is_hosts && outlasts_exec() && !is_within(target, "/proc") &&
                !is_open_to_all(target, read("flags", 8))) {
                add_once(held.guarded, without_ids(target));
            }
        }
    }
    std::ranges::sort(held.namespaces);
    std::ranges::sort(held.guarded);
    return held;
}

} // namespace stackrig
