#include "trials/stand_in_paths.hpp"

#include "host/command.hpp"
#include "host/mounts.hpp"

#include <fmt/format.h>
#include <linux/limits.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace stackrig {
namespace {

bool copy_acls(const fs::path& from, const fs::path& to) {
    std::vector<char> value(XATTR_SIZE_MAX);
    return std::ranges::all_of(
        std::array{"system.posix_acl_access", "system.posix_acl_default"}, [&](const char* name) {
            const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
            return size < 0 ||
                   setxattr(to.c_str(), name, value.data(), static_cast<std::size_t>(size), 0) == 0;
        });
}

/// What the original's own mount forbids is forbidden to its stand-in too.
Expected<> copy_guards(const fs::path& original, const fs::path& stand_in) {
    static_assert(ST_RDONLY == int{MS_RDONLY} && ST_NOSUID == int{MS_NOSUID} &&
                  ST_NODEV == int{MS_NODEV} && ST_NOEXEC == int{MS_NOEXEC});
    struct statvfs info{};
    statvfs(original.c_str(), &info);
    const unsigned long guards = info.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC);
    const char* point = stand_in.c_str();
    return require(
        guards == 0 ||
            ((fs::is_directory(stand_in) || mount(point, point, nullptr, MS_BIND, nullptr) == 0) &&
             mount(nullptr, point, nullptr, MS_REMOUNT | MS_BIND | guards, nullptr) == 0),
        "no stand-in can have the options of the mount at " + original.string());
}

Expected<> make_stand_in(const fs::path& path, const fs::path& stand_in, const fs::path& layers) {
    if (!fs::exists(path)) {
        // An engine would make it.
        fs::create_directory(stand_in);
        return {};
    }
    if (!fs::is_directory(path)) {
        run_or_throw({{"cp", "--archive", "-H", "--", path, stand_in}}, Seconds{1800});
        return copy_guards(path, stand_in);
    }
    return lay_over(path, stand_in, layers).and_then([&] { return copy_guards(path, stand_in); });
}

} // namespace

Expected<> lay_over(const fs::path& original, const fs::path& point, const fs::path& layers) {
    const auto escaped = [](const fs::path& path) {
        return replace_all(replace_all(replace_all(path, "\\", "\\\\"), ",", "\\,"), ":", "\\:");
    };
    for (const fs::path& each : {point, layers / "upper", layers / "work"}) {
        fs::create_directories(each);
    }
    // The top of an overlay has the owner, the mode and the ACLs of its upper layer.
    struct stat info{};
    const std::string options =
        fmt::format("lowerdir={},upperdir={},workdir={},redirect_dir=on,index=off",
                    escaped(original), escaped(layers / "upper"), escaped(layers / "work"));
    if (stat(original.c_str(), &info) != 0 ||
        chown((layers / "upper").c_str(), info.st_uid, info.st_gid) != 0 ||
        chmod((layers / "upper").c_str(), info.st_mode) != 0 ||
        !copy_acls(original, layers / "upper") ||
        mount("overlay", point.c_str(), "overlay", 0, options.c_str()) != 0) {
        return because(fmt::format("no overlay can keep {} from being written ({}); put "
                                   "STACKRIG_STATE_DIR outside it, on a local disk",
                                   original.string(), errno_text()));
    }
    return {};
}

Expected<> make_stand_in_paths(const Application& application, const fs::path& folder) {
    const bool is_restart = is_present(folder / "host");
    // An overlay shows nothing of what is mounted below its directory.
    std::set<fs::path> mounted;
    for (const fs::path& path : application.written) {
        mounted.merge(mounts_below(path));
    }
    std::set<fs::path> paths = mounted;
    paths.insert(application.written.begin(), application.written.end());
    // A directory comes before what is in it.
    for (int number = 0; const fs::path& path : paths) {
        const fs::path stand_in = stand_in_for(path, folder);
        const fs::path layers = folder / "layers" / std::to_string(number++);
        if (is_present(stand_in) && !fs::is_symlink(stand_in) &&
            (!mounted.contains(path) || is_restart)) {
            continue;
        }
        // A link in an overlay may lead back to the original.
        if (fs::weakly_canonical(stand_in) !=
            fs::weakly_canonical(folder) / "host" / path.relative_path()) {
            return because(path.string() +
                           " is reached through a link in another mount; mount what it leads to");
        }
        fs::create_directories(stand_in.parent_path());
        if (auto made = make_stand_in(path, stand_in, layers); !made) {
            return made;
        }
    }
    return {};
}

} // namespace stackrig
