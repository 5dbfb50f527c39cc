#include "lab/image.hpp"

#include "host/command.hpp"
#include "host/embedded.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/process_tree.hpp"
#include "host/progress.hpp"
#include "lab/cache.hpp"
#include "lab/own_image.hpp"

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

/// With the first the host logs in, and by the second it knows the guest.
void make_keys(const fs::path& folder) {
    for (const char* name : {"key", "host-key"}) {
        run_or_throw(
            {{"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / name}});
    }
    create_file(folder / "known-hosts", "lab " + read_input(folder / "host-key.pub"));
}

void build_suite(const std::string& suite, const fs::path& folder) {
    announce(
        fmt::format("lab: building the image of {}, once, in {}", suite, lab_cache().string()));
    create_file(folder / "configure.sh", lab_script("configure.sh"));
    if (const auto built = run_host_script("build.sh", folder, {suite}, "building the image");
        !built) {
        throw Error(
            fmt::format("the lab's image of {} could not be built: {}", suite, built.error()));
    }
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

Expected<> can_run_lab(const LabSystem& system) {
#ifndef __x86_64__
    return because("the lab is not supported on this architecture: its guest is x86-64, and runs "
                   "this same program");
#endif
    Strings missing;
    const auto need = [&](const char* program, const char* package) {
        if (!find_program(program)) {
            missing.emplace_back(package);
        }
    };
    need("qemu-system-x86_64", "qemu-system-x86");
    need("qemu-img", "qemu-utils");
    need("ssh", "openssh-client");
    if (!system.is_own_image() && !is_present(image_folder(system))) {
        need("mmdebstrap", "mmdebstrap");
        need("mke2fs", "e2fsprogs");
    }
    if (system.software.has_packages()) {
        need("apt-get", "apt");
    }
    if (missing.empty()) {
        return {};
    }
    return because("the lab needs more; install " + join(missing, ", "));
}

fs::path image_folder(const LabSystem& system) {
    return image_folder_for(system.is_own_image()
                                ? own_image_stamp(system.image)
                                : fmt::format("{}{}{}", system.suite, lab_script("build.sh"),
                                              lab_script("configure.sh")));
}

void provide_image(const LabSystem& system) {
    if (is_present(image_folder(system))) {
        return;
    }
    fill_cache_folder(image_folder(system), system.name(), [&](const fs::path& draft) {
        make_keys(draft);
        if (system.is_own_image()) {
            require_intact(examine_own_image(system.image));
            write_cloud_init_seed(draft);
        } else {
            build_suite(system.suite, draft);
        }
    });
}

} // namespace stackrig
