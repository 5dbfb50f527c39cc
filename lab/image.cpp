#include "lab/image.hpp"

#include "host/command.hpp"
#include "host/embedded.hpp"
#include "host/error.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/mounts.hpp"
#include "host/process.hpp"
#include "host/progress.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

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

[[noreturn]] void refuse(const fs::path& file, const std::string& why) {
    throw InputError("--lab-image " + file.string() + ": " + why);
}

std::uint64_t big_endian(std::string_view bytes) {
    std::uint64_t value = 0;
    for (const char byte : bytes) {
        value = value << 8U | static_cast<unsigned char>(byte);
    }
    return value;
}

/// The disk's size. The fields are read here, since older `qemu-img info` opens the files named.
std::uint64_t examine_qcow2(const fs::path& file, std::string_view header) {
    const std::uint64_t version = big_endian(header.substr(4, 4));
    constexpr std::uint64_t external_data_file = 4;
    const std::string fix = "; if you trust it, make it whole with `qemu-img convert -O qcow2`";
    if (big_endian(header.substr(8, 8)) != 0) {
        refuse(file, "it names a backing file, which the guest could then read" + fix);
    }
    if (version > 2 && (big_endian(header.substr(72, 8)) & external_data_file) != 0) {
        refuse(file, "it names an external data file, which the guest could then read" + fix);
    }
    if (big_endian(header.substr(32, 4)) != 0) {
        refuse(file, "it is encrypted; make a plain copy with `qemu-img convert -O qcow2`");
    }
    return big_endian(header.substr(24, 8));
}

constexpr const char* image_prefix = "image-";
constexpr const char* layer_prefix = "layer-";
constexpr const char* summary_file = "summary";

std::vector<fs::path> folders_in(const fs::path& parent, const char* prefix) {
    std::vector<fs::path> folders = list_directory(parent);
    std::erase_if(folders, [&](const fs::path& each) {
        return !each.filename().native().starts_with(prefix);
    });
    return folders;
}

/// Disks are sparse, so their lengths say little.
std::uintmax_t bytes_on_disk(const fs::path& path) {
    struct stat info{};
    if (lstat(path.c_str(), &info) != 0) {
        return 0;
    }
    std::uintmax_t bytes = static_cast<std::uintmax_t>(info.st_blocks) * S_BLKSIZE;
    for (const fs::path& inner :
         S_ISDIR(info.st_mode) ? list_directory(path) : std::vector<fs::path>{}) {
        bytes += inner.filename().native().starts_with(layer_prefix) ? 0 : bytes_on_disk(inner);
    }
    return bytes;
}

CacheEntry entry_at(const fs::path& folder) {
    return {folder, read_file(folder / summary_file).value_or("unfinished, or of another release"),
            bytes_on_disk(folder)};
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
    return because(last_words(read_or_empty(log), 600));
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

BaseDisk examine_own_image(const fs::path& file) {
    const Fd fd(open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat info{};
    if (!fd || fstat(fd.get(), &info) != 0) {
        refuse(file, errno_text() + "; check its path");
    }
    if (!S_ISREG(info.st_mode)) {
        refuse(file, "it is not a regular file; name a qcow2 or raw disk image");
    }
    std::array<char, 512> sector{};
    if (read(fd.get(), sector.data(), sector.size()) < 0) {
        refuse(file, errno_text());
    }
    const std::string_view header(sector.data(), sector.size());
    // Cloud images come nearly full, and cloud-init grows the root into what is added.
    constexpr std::uint64_t room = 8ULL << 30U;
    if (header.starts_with("QFI\xFB")) {
        return {file, "qcow2", examine_qcow2(file, header) + room};
    }
    if (!header.ends_with("\x55\xAA")) {
        refuse(file, "it is neither qcow2 nor a raw disk with a partition table; unpack it if it "
                     "is compressed, or convert it with `qemu-img convert -O qcow2`");
    }
    return {file, "raw", static_cast<std::uint64_t>(info.st_size) + room};
}

void require_intact(const BaseDisk& image) {
    if (image.format != "qcow2") {
        return;
    }
    constexpr int only_wastes_space = 3;
    const Finished check = run({{"qemu-img", "check", "-f", "qcow2", image.file}}, Seconds{600});
    if (check.exit && !check.ok() && check.exit->code != only_wastes_space) {
        refuse(image.file, "it is cut short or damaged, so copy it again. qemu-img says: " +
                               last_words(check.err));
    }
}

std::string own_image_stamp(const fs::path& file) {
    struct stat info{};
    if (stat(file.c_str(), &info) != 0) {
        refuse(file, errno_text() + "; check its path");
    }
    // No program can set the time of the last change back.
    return fmt::format("{} {} {} {}.{}", file.string(), info.st_ino, info.st_size,
                       info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
}

void write_cloud_init_seed(const fs::path& folder) {
    const auto key = [&](const char* name) {
        return replace_all(read_input(folder / name), "\n", "\\n");
    };
    const fs::path seed = folder / seed_folder;
    fs::create_directory(seed);
    create_file(seed / "meta-data", fmt::format("instance-id: stackrig-{}\n"
                                                "local-hostname: stackrig-lab\n",
                                                random_hex(8)));
    create_file(seed / "user-data", fmt::format(R"(#cloud-config
disable_root: false
users:
  - name: root
    ssh_authorized_keys: ["{}"]
ssh_keys:
  ed25519_private: "{}"
  ed25519_public: "{}"
write_files:
  - path: /etc/ssh/sshd_config.d/00-stackrig-lab.conf
    content: "PermitRootLogin prohibit-password\n"
)",
                                                trim(read_input(folder / "key.pub")),
                                                key("host-key"), key("host-key.pub")));
}

fs::path lab_cache() {
    const std::string chosen = environment_variable("STACKRIG_CACHE_DIR");
    return chosen.empty() ? "/var/cache/stackrig" : fs::absolute(chosen);
}

fs::path image_folder_for(std::string_view recipe) {
    return lab_cache() / (image_prefix + sha256(recipe).substr(0, 12));
}

fs::path layer_folder_for(const fs::path& image, std::string_view recipe) {
    return image / (layer_prefix + sha256(image.filename().string().append(recipe)).substr(0, 12));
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

void fill_cache_folder(const fs::path& folder, const std::string& summary,
                       const std::function<void(const fs::path&)>& fill) {
    const fs::path draft = folder.string() + ".draft";
    remove_tree(draft);
    fs::create_directory(draft);
    // It holds the guest's keys, or the user's scripts.
    fs::permissions(draft, fs::perms::owner_all);
    try {
        fill(draft);
        create_file(draft / summary_file, summary);
    } catch (...) {
        remove_tree(draft);
        throw;
    }
    fs::rename(draft, folder);
}

std::vector<CacheEntry> cache_entries() {
    std::vector<CacheEntry> entries;
    for (const fs::path& image : folders_in(lab_cache(), image_prefix)) {
        entries.push_back(entry_at(image));
        std::ranges::transform(folders_in(image, layer_prefix), std::back_inserter(entries),
                               entry_at);
    }
    return entries;
}

void clean_lab_cache(const Strings& names) {
    require_root("cleaning the lab's cache");
    const Fd lock = lock_lab_cache();
    Strings unknown = names;
    std::vector<fs::path> chosen;
    for (const CacheEntry& entry : cache_entries()) {
        if (names.empty() || has(names, entry.name()) || has(names, entry.summary)) {
            chosen.push_back(entry.folder);
        }
        std::erase(unknown, entry.name());
        std::erase(unknown, entry.summary);
    }
    if (!unknown.empty()) {
        throw InputError("the lab's cache has nothing called '" + unknown.front() +
                         "'; `stackrig lab status` lists the names");
    }
    std::ranges::for_each(chosen, remove_tree);
}

} // namespace stackrig
