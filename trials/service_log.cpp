#include "trials/service_log.hpp"

#include "host/files.hpp"
#include "host/system_log.hpp"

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

std::string without_digits(std::string line) {
    std::erase_if(line, [](char each) { return each >= '0' && each <= '9'; });
    return line;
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

} // namespace stackrig
