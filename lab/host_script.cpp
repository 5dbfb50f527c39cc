#include "lab/host_script.hpp"

#include "host/command.hpp"
#include "host/embedded.hpp"
#include "host/files.hpp"
#include "host/process_tree.hpp"
#include "host/progress.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// How this host's apt reaches a mirror: its proxy, and whether a frozen copy will do.
std::string host_apt_settings() {
    std::string settings;
    for (const std::string& line : split(run({{"apt-config", "dump"}}).out, "\n")) {
        if (starts_with_any(line, {"Acquire::http::Proxy", "Acquire::Check-Valid-Until"})) {
            settings += line + "\n";
        }
    }
    return settings;
}

Exit wait_with_progress(const Strings& words, const Fd& log, const std::string& doing) {
    Child child(becoming({words}, {.out = log.get(), .err = log.get()}));
    const auto started = Clock::now();
    std::optional<Exit> exit;
    while (!(exit = child.wait(after(Seconds{1})))) {
        progress(fmt::format("lab: {}, {} s", doing, since(started).count() / 1000));
    }
    return *exit;
}

} // namespace

std::string_view lab_script(const std::string& name) {
    return embedded_files().at("lab/image/" + name);
}

Expected<> run_host_script(const std::string& name, const fs::path& folder,
                           const Strings& arguments, const std::string& doing) {
    create_file(folder / name, lab_script(name));
    create_file(folder / "host-apt.conf", host_apt_settings());
    const fs::path log = folder / fs::path(name).replace_extension(".log");
    const std::string id = "stackrig-lab-" + random_hex(8);
    Strings words{"env", std::string(id_variable) + id, "LC_ALL=C.UTF-8", "sh", folder / name,
                  folder};
    append(words, arguments);
    try {
        if (wait_with_progress(words, create_file(log, ""), doing).ok()) {
            return {};
        }
    } catch (...) {
        sweep(id);
        throw;
    }
    sweep(id);
    return because(last_words(read_file(log).value_or(""), 600));
}

} // namespace stackrig
