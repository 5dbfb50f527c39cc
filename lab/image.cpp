#include "lab/image.hpp"

#include "host/command.hpp"
#include "host/embedded.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/mounts.hpp"
#include "host/process_tree.hpp"
#include "host/progress.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr std::array scripts{"build.sh", "configure.sh"};
constexpr std::string_view image_prefix = "image-";

std::string_view script(const std::string& name) {
    return embedded_files().at("lab/image/" + name);
}

void build_in(const fs::path& folder, const std::string& id) {
    for (const char* name : scripts) {
        create_file(folder / name, script(name));
    }
    run_or_throw(
        {{"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / "key"}});
    const Fd log = create_file(folder / "build.log", "");
    Child builder(
        becoming({{"env", std::string(id_variable) + id, "sh", folder / "build.sh", folder}},
                 {.out = log.get(), .err = log.get()}));
    const auto started = Clock::now();
    std::optional<Exit> exit;
    while (!(exit = builder.wait(after(Seconds{1})))) {
        progress(fmt::format("lab: building the image, {} s", since(started).count() / 1000));
    }
    if (!exit->ok()) {
        throw Error("the lab's image could not be built; it needs a Debian mirror and 3 GiB. The "
                    "build said: " +
                    last_words(read_file(folder / "build.log").value_or("")));
    }
}

} // namespace

Expected<> can_run_lab() {
#ifndef __x86_64__
    return because("the lab's guest runs this same program, which must be built for x86-64");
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
    if (!is_present(image_folder())) {
        need("mmdebstrap", "mmdebstrap");
        need("mke2fs", "e2fsprogs");
    }
    if (missing.empty()) {
        return {};
    }
    return because("the lab needs more; install " + join(missing, ", "));
}

fs::path lab_cache() {
    const std::string chosen = environment_variable("STACKRIG_CACHE_DIR");
    return chosen.empty() ? "/var/cache/stackrig" : fs::absolute(chosen);
}

fs::path image_folder() {
    std::string recipe;
    for (const char* name : scripts) {
        recipe += script(name);
    }
    return lab_cache() / (std::string(image_prefix) + sha256(recipe).substr(0, 12));
}

Fd lock_lab_cache() {
    fs::create_directories(lab_cache());
    Fd lock = open_or_throw(lab_cache(), O_RDONLY | O_DIRECTORY);
    const auto locked = [&] {
        if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
            return true;
        }
        progress("lab: waiting for the cache");
        return false;
    };
    if (!wait_until(locked, after(Seconds{3600}))) {
        throw Error("another stackrig keeps the lock on " + lab_cache().string() + "; end it");
    }
    return lock;
}

void provide_image() {
    require_root("the lab, whose image mmdebstrap builds,");
    if (const auto possible = can_run_lab(); !possible) {
        throw Error(possible.error());
    }
    const Fd lock = lock_lab_cache();
    if (is_present(image_folder())) {
        return;
    }
    announce("lab: building the image, once, in " + lab_cache().string());
    const fs::path draft = image_folder().string() + ".draft";
    remove_tree(draft);
    fs::create_directory(draft);
    const std::string id = "stackrig-" + random_hex(8);
    try {
        build_in(draft, id);
    } catch (...) {
        sweep(id);
        remove_tree(draft);
        throw;
    }
    // It holds the guest's keys.
    fs::permissions(draft, fs::perms::owner_all);
    fs::rename(draft, image_folder());
}

void clean_lab_cache() {
    require_root("cleaning the lab's cache");
    const Fd lock = lock_lab_cache();
    for (const fs::path& entry : list_directory(lab_cache())) {
        if (entry.filename().native().starts_with(image_prefix)) {
            remove_tree(entry);
        }
    }
}

} // namespace stackrig
