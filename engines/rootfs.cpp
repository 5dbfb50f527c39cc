#include "engines/rootfs.hpp"

#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"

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
    const std::string bytes = read_file(busybox.program).value_or("");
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

} // namespace stackrig
