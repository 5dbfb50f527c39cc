#include "engines/running_program.hpp"

#include "host/hash.hpp"
#include "host/journal.hpp"

#include <map>
#include <sys/stat.h>
#include <tuple>

namespace stackrig {

std::string RunningProgram::hash() const {
    return known_hash ? *known_hash : sha256_of_file(name);
}

std::optional<RunningProgram> running_program(const Process& process) {
    const fs::path link = proc_path(process.pid()) / "exe";
    // In another mount namespace, this may be the path of a different file on the host.
    const fs::path path = process.program();
    struct stat info{};
    if (path.empty() || stat(link.c_str(), &info) != 0) {
        return std::nullopt;
    }
    std::error_code ignored;
    if (fs::equivalent(link, path, ignored) &&
        !path.native().starts_with((state_directory() / "").native())) {
        return RunningProgram{path};
    }
    // A large program takes a while, and each launch is read twice.
    static std::map<std::tuple<dev_t, ino_t, time_t, long>, std::string> hashes;
    std::string& hash =
        hashes[{info.st_dev, info.st_ino, info.st_ctim.tv_sec, info.st_ctim.tv_nsec}];
    if (hash.empty()) {
        hash = sha256_of_file(link);
    }
    return RunningProgram{path.filename(), hash};
}

} // namespace stackrig
