#include "engines/rootfs.hpp"

#include "host/command.hpp"
#include "host/identity.hpp"

#include <cstring>
#include <elf.h>
#include <fmt/format.h>
#include <set>

namespace stackrig {
namespace {

constexpr std::array mount_points{"dev", "proc", "sys", "tmp"};

template <typename Header>
Header header_at(const std::string& program, std::size_t offset) {
    Header header{};
    if (offset < program.size() && sizeof header <= program.size() - offset) {
        std::memcpy(&header, &program[offset], sizeof header);
    }
    return header;
}

/// Empty for a static program.
std::string loader_of(const std::string& program) {
    const auto file = header_at<Elf64_Ehdr>(program, 0);
    for (std::size_t i = 0; i < file.e_phnum; ++i) {
        const auto segment = header_at<Elf64_Phdr>(program, file.e_phoff + (i * file.e_phentsize));
        if (segment.p_type == PT_INTERP && segment.p_offset < program.size()) {
            return trim(program.substr(segment.p_offset, segment.p_filesz));
        }
    }
    return {};
}

struct Busybox {
    fs::path program;
    /// Its loader and libraries, which a root needs at the same paths.
    std::set<fs::path> libraries = {};
};

Expected<Busybox> find_busybox(const std::string& name) {
    Busybox busybox{find_program(name).value_or("")};
    const std::string bytes = read_or_empty(busybox.program);
    if (!bytes.starts_with(ELFMAG)) {
        return because("there is no busybox to make a root from: install the package busybox, or "
                       "give --rootfs");
    }
    const std::string loader = loader_of(bytes);
    if (loader.empty()) {
        return busybox;
    }
    // A sandbox has neither the host's cache of libraries nor the rig's LD_LIBRARY_PATH.
    const Finished listed = run({.words = {loader, "--inhibit-cache", "--list", busybox.program},
                                 .environment = {"LANG=C"}});
    if (!listed.ok()) {
        return because(fmt::format("the libraries of {} cannot be found for a root ({}): install a "
                                   "static busybox, or give --rootfs",
                                   busybox.program.string(), listed.complaint()));
    }
    for (const std::string& word : split(listed.out)) {
        if (word.starts_with('/')) {
            busybox.libraries.insert(word);
        }
    }
    return busybox;
}

struct Payload {
    std::string bytes;
    /// The program that unpacks it.
    std::string unpacker;
};

fs::path installed_kernel() {
    fs::path found = "/boot/vmlinuz-" + kernel_release();
    for (const fs::path& file : list_directory("/boot")) {
        if (!is_present(found) && file.filename().native().starts_with("vmlinuz-")) {
            found = file;
        }
    }
    return found;
}

/// The offsets are those of Documentation/arch/x86/boot.rst.
std::optional<Payload> payload_of(const std::string& image) {
    constexpr std::size_t sector = 512;
    if (image.size() < 2 * sector || image.substr(0x202, 4) != "HdrS") {
        return std::nullopt;
    }
    const auto field = [&](std::size_t at, std::size_t size) {
        std::size_t value = 0;
        std::memcpy(&value, &image[at], size);
        return value;
    };
    const std::size_t start = ((field(0x1f1, 1) + 1) * sector) + field(0x248, 4);
    const std::string bytes = image.substr(std::min(start, image.size()), field(0x24c, 4));
    for (const auto& [magic, unpacker] : {std::pair{"\x1f\x8b", "gzip"},
                                          {"\xfd\x37zXZ", "xz"},
                                          {"\x02\x21\x4c\x18", "lz4"},
                                          {"\x28\xb5\x2f\xfd", "zstd"}}) {
        if (bytes.starts_with(magic)) {
            // The build appends the unpacked size, which only gzip takes as its own.
            const std::size_t extra = std::string_view(unpacker) == "gzip" ? 0 : 4;
            return Payload{bytes.substr(0, bytes.size() - extra), unpacker};
        }
    }
    return std::nullopt;
}

} // namespace

Expected<> can_make_rootfs() {
    return find_busybox("busybox").map([](const Busybox&) {});
}

void make_rootfs(const fs::path& folder, const std::string& program) {
    const auto found = find_busybox(program);
    if (!found) {
        throw Error(found.error());
    }
    const auto& [busybox, libraries] = *found;
    fs::create_directory(folder);
    for (const char* name : mount_points) {
        fs::create_directory(folder / name);
    }
    fs::permissions(folder / "tmp", fs::perms{01777});
    fs::create_directory(folder / "bin");
    // systemd-nspawn takes a tree for an operating system by /usr and os-release, and mounts on
    // /run.
    for (const char* name : {"etc", "usr", "run", "var"}) {
        fs::create_directory(folder / name);
    }
    create_file(folder / "etc/os-release", "ID=busybox\n");
    fs::copy_file(busybox, folder / "bin/busybox");
    for (const fs::path& library : libraries) {
        const fs::path copy = folder / library.lexically_normal().relative_path();
        fs::create_directories(copy.parent_path());
        fs::copy_file(library, copy, fs::copy_options::skip_existing);
    }
    for (const std::string& applet : split(run_or_throw({{busybox, "--list"}}))) {
        if (applet != "busybox") {
            fs::create_symlink("busybox", folder / "bin" / applet);
        }
    }
    create_file(folder / "etc/passwd", "root:x:0:0:root:/:/bin/sh\n");
    create_file(folder / "etc/group", "root:x:0:\n");
}

void lend_mount_points(const fs::path& rootfs, Journal& journal) {
    for (const char* name : mount_points) {
        journal.make_directories(rootfs / name);
    }
}

Expected<> can_make_kernel() {
    if (!is_x86_64) {
        return because("a guest's kernel is made only on x86-64; use such a host, or give the "
                       "engine a kernel of your own in the place of {kernel}");
    }
    static const std::string unpacker =
        payload_of(read_or_empty(installed_kernel())).value_or(Payload{}).unpacker;
    if (unpacker.empty()) {
        return because("/boot has no kernel for a guest: install linux-image-cloud-amd64, or " +
                       use_lab());
    }
    if (!find_program(unpacker)) {
        return because("the kernel in /boot cannot be unpacked for a guest: install " + unpacker);
    }
    return {};
}

void make_kernel(const fs::path& file) {
    const Payload payload = payload_of(read_input(installed_kernel())).value_or(Payload{});
    const Finished done = run({{"sh", "-c", R"(exec "$0" -dc >"$1")", payload.unpacker, file}},
                              Seconds{600}, memory_file(payload.bytes).get());
    if (!done.ok()) {
        throw Error("cannot unpack " + installed_kernel().string() + ": " + done.complaint());
    }
}

void pack_initramfs(const fs::path& folder, const fs::path& file) {
    run_or_throw({.words = {"sh", "-c", R"(find . | busybox cpio -o -H newc >>"$0")", file},
                  .directory = folder},
                 Seconds{1800});
}

void make_initramfs(const fs::path& base, const std::string& script, const fs::path& file) {
    const fs::path folder = file.string() + ".d";
    fs::create_directory(folder);
    // The kernel passes `finish=poweroff` on from its command line, for a VMM that would reboot.
    create_file(folder / "init",
                "#!/bin/sh\n"
                "export PATH=/usr/sbin:/usr/bin:/sbin:/bin\n"
                "mount -t devtmpfs dev /dev; mount -t proc proc /proc\n"
                "/bin/sh -c " +
                    shell_quote(script) +
                    "\n"
                    "[ \"$finish\" = poweroff ] && key=o || key=b\n"
                    "echo $key >/proc/sysrq-trigger; read -r _\n",
                0755);
    // The kernel unpacks archives that follow each other.
    fs::copy_file(base, file);
    pack_initramfs(folder, file);
    // QEMU's microvm loads it at the top of memory, where the firmware has put the ACPI tables.
    // Only an archive of whole pages leaves the last page free, and the kernel skips zeros.
    constexpr std::uintmax_t page = 4096;
    fs::resize_file(file, (fs::file_size(file) + page - 1) / page * page);
    // Left there, it would count as the engine's state, and be in the way of a relaunch.
    fs::remove_all(folder);
}

} // namespace stackrig
