#include "trials/service_files.hpp"

#include "host/systemd.hpp"

#include <algorithm>

namespace stackrig {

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
    for (const std::string& name : names) {
        for (const std::string& line :
             split(name.empty() ? "" : read_or_empty("/etc/logrotate.d/" + name), "\n")) {
            for (const fs::path log : line.starts_with('/') ? split(line, " \t\"{") : Strings{}) {
                const fs::path directory = log.parent_path();
                if (directory.native().starts_with("/var/log/") &&
                    !contains(directory.native(), "*")) {
                    add_once(files.logs, directory);
                }
            }
        }
    }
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
