#include "search/general_paths.hpp"

#include "search/learned_profile.hpp"

#include <algorithm>
#include <regex>

namespace stackrig {
namespace {

const Strings temporary_directories{"/tmp", "/var/tmp", "/dev/shm"};

/// Each directory in one of these belongs to one program.
const Strings parents_of_own_directories =
    split("/var/lib /var/log /var/cache /var/spool /var/opt /run /etc /opt /srv /usr/share "
          "/usr/local/share /usr/local/etc /usr/lib /usr/libexec");

/// These hold the files of many, or the host's secrets.
const Strings shared_directories =
    split("/etc/ssl /etc/pki /etc/ssh /etc/security /etc/sudoers.d /etc/default /etc/letsencrypt "
          "/run/systemd /run/user /run/lock /run/credentials /run/secrets /var/lib/private");

/// A path under one of these says nothing of its neighbours.
const Strings system_directories = split("/bin /boot /dev /etc /lib /lib64 /proc /root /run /sbin "
                                         "/sys /usr /var");

std::string without_numbers(const std::string& path) {
    // A version or a PID, but not the 64 of x86_64 or lib64.
    static const std::regex number(R"(([-._/a-z])[0-9]+(\.[0-9]+)*)");
    std::string result;
    for (const std::string& part : split(widened(path), "/")) {
        const bool is_fixed = contains(part, "-linux-") || part == "lib64";
        result += is_fixed ? "/" + part : std::regex_replace("/" + part, number, "$1*");
    }
    while (contains(result, "**")) {
        result = replace_all(result, "**", "*");
    }
    return path.ends_with('/') ? result + "/" : result;
}

} // namespace

bool lies_under(const std::string& path, const Strings& directories) {
    return std::ranges::any_of(directories, [&](const std::string& directory) {
        return (path + "/").starts_with(directory + "/");
    });
}

std::optional<std::string> own_directory_of(const std::string& path) {
    if (lies_under(path, shared_directories)) {
        return std::nullopt;
    }
    if (lies_under(path, {"/var/www"})) {
        return "/var/www";
    }
    for (const std::string& parent : parents_of_own_directories) {
        if (lies_under(path, {parent})) {
            const std::size_t end = path.find('/', parent.size() + 1);
            return end == std::string::npos ? std::nullopt : std::optional(path.substr(0, end));
        }
    }
    std::string parent = path.substr(0, path.rfind('/'));
    const bool is_a_home = lies_under(path, {"/home"}) && split(parent, "/").size() <= 2;
    if (parent.empty() || is_a_home || lies_under(path, system_directories) ||
        has(temporary_directories, parent)) {
        return std::nullopt;
    }
    return parent;
}

std::string general_pattern(const Access& access) {
    const std::string& path = access.subject;
    const auto plain = [](const std::string& pattern) {
        return split(Access{pattern, "r"}.rule()).front();
    };
    // Nothing that can be written is to be run for its neighbour's sake.
    if (access.permissions.find_first_of("xm") == std::string::npos) {
        for (const std::string& directory : temporary_directories) {
            if (lies_under(path, {directory}) && contains(access.permissions, "w")) {
                return directory + "/{,**}";
            }
        }
        if (const auto directory = own_directory_of(path)) {
            return plain(without_numbers(*directory)) + "/{,**}";
        }
    }
    return plain(path.starts_with("/dev/") ? widened(path) : without_numbers(path));
}

} // namespace stackrig
