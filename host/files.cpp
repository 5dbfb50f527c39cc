#include "host/files.hpp"

#include "host/error.hpp"
#include "host/text.hpp"

#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

std::optional<std::string> read_with(const fs::path& path, int flags, std::size_t limit) {
    const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
    std::string text;
    if (!fd || !read_all(fd.get(), text, limit)) {
        return std::nullopt;
    }
    return text;
}

} // namespace

std::optional<std::string> read_file(const fs::path& path) {
    return read_with(path, 0, std::string::npos);
}

std::string read_input(const fs::path& path) {
    constexpr std::size_t largest = 64U << 20U;
    auto text = read_with(path, 0, largest);
    if (!text) {
        throw InputError(path.string() + ": " + errno_text() +
                         "; name a readable file of at most 64 MiB");
    }
    return *text;
}

std::optional<std::string> read_untrusted(const fs::path& path) {
    return read_with(path, O_NOFOLLOW | O_NONBLOCK, 1U << 20U);
}

Fd create_file(const fs::path& path, std::string_view content, mode_t mode) {
    Fd fd = open_or_throw(path, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (fchmod(fd.get(), mode) != 0 || !write_all(fd.get(), content)) {
        const int cause = errno;
        unlink(path.c_str());
        throw_errno("write " + path.string(), cause);
    }
    return fd;
}

fs::path draft_of(const fs::path& path) {
    return path.string() + ".stackrig-draft";
}

void write_durably(const fs::path& path, std::string_view content, mode_t mode) {
    const fs::path draft = draft_of(path);
    unlink(draft.c_str());
    const Fd fd = create_file(draft, content, mode);
    if (fsync(fd.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
        const int cause = errno;
        unlink(draft.c_str());
        throw_errno("write " + path.string(), cause);
    }
    sync_directory(fs::absolute(path).parent_path());
}

bool write_setting(const fs::path& path, std::string_view value) {
    const Fd fd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return fd && write_all(fd.get(), value);
}

void sync_directory(const fs::path& path) {
    if (fsync(open_or_throw(path, O_RDONLY | O_DIRECTORY).get()) != 0) {
        throw_errno("sync " + path.string());
    }
}

bool is_present(const fs::path& path) {
    struct stat info{};
    return lstat(path.c_str(), &info) == 0;
}

std::vector<fs::path> list_directory(const fs::path& path) {
    std::vector<fs::path> entries;
    std::error_code error;
    for (fs::directory_iterator at(path, error), end; !error && at != end; at.increment(error)) {
        entries.push_back(at->path());
    }
    std::ranges::sort(entries, {}, &fs::path::native);
    return entries;
}

std::optional<fs::path> find_program(const std::string& name) {
    const Strings folders = contains(name, "/")
                                ? Strings{""}
                                : split(environment_variable("PATH") + ":/usr/sbin:/sbin", ":");
    for (const fs::path folder : folders) {
        const fs::path path = folder / name;
        std::error_code ignored;
        if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) {
            return fs::absolute(path);
        }
    }
    return std::nullopt;
}

std::string environment_variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

} // namespace stackrig
