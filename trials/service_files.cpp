#include "trials/service_files.hpp"

#include "host/systemd.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr std::size_t most_log_bytes = 16U << 20U;
constexpr std::size_t most_messages = 100'000;

/// The service owns the directory, and may have left a link or a pipe there.
Fd open_log(const fs::path& path) {
    std::error_code ignored;
    return fs::is_regular_file(fs::symlink_status(path, ignored))
               ? Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK))
               : Fd();
}

} // namespace

ServiceLog::ServiceLog(std::string unit, const std::vector<fs::path>& directories)
    : unit_(std::move(unit)) {
    for (const fs::path& directory : directories) {
        for (const fs::path& path : list_directory(directory)) {
            const std::string extension = path.extension();
            const bool is_rotated = extension != without_digits(extension) || extension == ".gz";
            if (Fd file = is_rotated ? Fd() : open_log(path)) {
                lseek(file.get(), 0, SEEK_END);
                files_.push_back({path, std::move(file)});
            }
        }
    }
}

Strings ServiceLog::refusals() const {
    std::string text = logged_messages({"_SYSTEMD_UNIT=" + unit_}, most_messages, began_);
    for (const auto& [path, file] : files_) {
        std::error_code ignored;
        // A rotation has either cut the file short, or put another in its place.
        if (lseek(file.get(), 0, SEEK_CUR) > static_cast<off_t>(fs::file_size(path, ignored)) &&
            fs::equivalent(path, fmt::format("/proc/self/fd/{}", file.get()), ignored)) {
            lseek(file.get(), 0, SEEK_SET);
        }
        read_all(file.get(), text, most_log_bytes);
        if (!fs::equivalent(path, fmt::format("/proc/self/fd/{}", file.get()), ignored)) {
            read_all(open_log(path).get(), text, most_log_bytes);
        }
    }
    return refusals_in(text);
}

Strings refusals_in(const std::string& log) {
    Strings lines = split(log, "\n");
    std::erase_if(lines, [](const std::string& line) {
        // A mount that hides a file gives ENOENT, and an ID outside a user namespace's map EINVAL.
        return std::ranges::none_of(
            std::array{EPERM, EACCES, EROFS, EAFNOSUPPORT, ENOSYS, ENOENT, EINVAL}, [&](int error) {
                return contains(lower_case(line), lower_case(strerrordesc_np(error)));
            });
    });
    return lines;
}

ServiceFiles ServiceFiles::of(const std::string& unit) {
    const UnitProperties properties = UnitProperties::of(unit);
    const std::string stem = fs::path(unit).stem();
    Strings names{stem.substr(0, stem.find('@')), properties["User"]};
    if (const auto main = Systemd::connection().main_process(unit)) {
        names.push_back(main->program().filename());
    }
    ServiceFiles files;
    const auto look_in = [&](const fs::path& root, const std::string& key, auto& found) {
        Strings candidates = split(properties[key]);
        append(candidates, names);
        for (const std::string& name : candidates) {
            if (std::error_code ignored; !name.empty() && fs::is_directory(root / name, ignored)) {
                add_once(found, fs::canonical(root / name));
            }
        }
    };
    look_in("/var/lib", "StateDirectory", files.state);
    look_in("/var/cache", "CacheDirectory", files.state);
    look_in("/var/spool", "", files.state);
    look_in("/var/log", "LogsDirectory", files.logs);
    return files;
}

std::vector<fs::path> ServiceFiles::rotation_configs() const {
    std::vector<fs::path> configs = list_directory("/etc/logrotate.d");
    std::erase_if(configs, [&](const fs::path& config) {
        const std::string text = read_or_empty(config);
        return std::ranges::none_of(logs, [&](const fs::path& directory) {
            return contains(text, directory.string() + "/");
        });
    });
    return configs;
}

} // namespace stackrig
