#include "engines/route_changes.hpp"

#include "host/error.hpp"
#include "host/files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {

Strings describe(const HostChange& change) {
    Strings lines;
    for (const FileContent& file : change.files) {
        lines.push_back(fmt::format("write {}{}{}", file.path.string(),
                                    file.summary.empty() ? "" : ": ",
                                    join(split(file.summary), " ")));
    }
    for (const auto& [folder, max] : change.limits) {
        lines.push_back(fmt::format("write {}: {}", (folder / "pids.max").string(), max));
    }
    if (!change.validate.empty()) {
        lines.push_back(shell_line(change.validate));
    }
    if (change.reloads_units) {
        lines.emplace_back("reload systemd's units");
    }
    for (const std::string& unit : change.restarts) {
        lines.push_back("restart " + unit);
    }
    return lines;
}

std::vector<FileContent> files_to_merge(const HostChange& change, const fs::path& folder) {
    std::vector<FileContent> files;
    files.reserve(change.files.size());
    for (const FileContent& file : change.files) {
        files.push_back(file.summary.empty()
                            ? FileContent{file.path, file.content,
                                          "to keep at this path, which the config names"}
                            : FileContent{folder / file.path.filename(), file.summary + "\n",
                                          "to merge into " + file.path.string()});
    }
    return files;
}

std::optional<std::string> read_editable(const fs::path& file) {
    struct stat info{};
    if (stat(file.c_str(), &info) != 0) {
        return std::nullopt;
    }
    // Root may write to a file without write bits, but whoever cleared them meant it.
    if ((info.st_mode & 0222U) == 0 || (access(file.c_str(), W_OK) != 0 && errno != EACCES)) {
        throw InputError(file.string() + ":1: the file is read-only, so it was left as it is; make "
                                         "it writable, or leave this route out with --route");
    }
    return read_input(file);
}

} // namespace stackrig
