// Which of the host's paths give power over it.
#include "host/mount_views.hpp"
#include "probe/host_paths.hpp"

namespace stackrig {
namespace {

/// A home keeps its keys and what a login runs in hidden files, and in `bin`.
bool is_data_in_a_home(const std::string& path) {
    const Strings parts = split(path, "/");
    const std::size_t first = is_within(path, "/root") ? 1 : 2;
    return (first == 1 || is_within(path, "/home")) && parts.size() > first &&
           parts[first] != "bin" && !contains(path, "/.");
}

/// Whether a process of the host's has bound a socket there. A container's have their own table.
bool holds_hosts_socket(const std::string& folder) {
    return std::ranges::any_of(
        split(read_or_empty("/proc/self/net/unix"), "\n"), [&](const std::string& line) {
            const auto start = line.find(" /");
            return start != std::string::npos && is_within(line.substr(start + 1), folder);
        });
}

} // namespace

bool gives_power(const std::string& path, bool read_only, const fs::path& project) {
    static const Strings secret_trees = split(join(probe::secret_trees, " "));
    static const Strings trusted_trees = split(join(probe::trusted_trees, " "));
    static const Strings engine_stores = split(probe::engine_stores);
    // A home directory as a whole is no project's, and neither are its hidden files.
    const bool is_home = project == "/root" || project.parent_path() == "/home";
    const bool is_projects =
        !project.empty() && is_within(path, project.native()) &&
        !(is_home && (path == project || path.starts_with((project / ".").native())));
    const auto is_shown = [&](const std::string& each) { return is_within(each, path); };
    const auto overlaps = [&](const std::string& each) {
        return is_shown(each) ||
               (is_within(path, each) && !(is_projects && is_within(project.native(), each)));
    };
    if (is_within(path, "/dev/shm") || is_within(path, "/dev/pts") ||
        (read_only && is_within(path, "/sys"))) {
        return false;
    }
    return (std::ranges::any_of(secret_trees, overlaps) &&
            (project.empty() || !is_data_in_a_home(path))) ||
           std::ranges::any_of(engine_stores, is_shown) || S_ISSOCK(status_of(path).stx_mode) ||
           (!project.empty() && holds_hosts_socket(path)) ||
           (!read_only && std::ranges::any_of(trusted_trees, overlaps));
}

Strings privileged_mounts(const std::vector<MountView>& views) {
    Strings found;
    for (const MountView& view : views) {
        const bool read_only = has(view.guards, "ro");
        const MountView* below = view_below(view, views);
        const bool says_no_more = below != nullptr && !below->source.empty() &&
                                  (read_only || !has(below->guards, "ro")) &&
                                  is_within(view.source, below->source);
        if (!view.source.empty() && !says_no_more && gives_power(view.source, read_only)) {
            add_once(found, std::string(view.source).append(read_only ? read_only_mark : ""));
        }
    }
    std::ranges::sort(found);
    return found;
}

} // namespace stackrig
