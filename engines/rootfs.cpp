#include "engines/rootfs.hpp"

#include "host/command.hpp"
#include "host/files.hpp"

#include <cstring>
#include <elf.h>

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

bool is_static(const fs::path& path) {
    const std::string program = read_file(path).value_or("");
    const auto file = header_at<Elf64_Ehdr>(program, 0);
    for (std::size_t i = 0; i < file.e_phnum; ++i) {
        if (header_at<Elf64_Phdr>(program, file.e_phoff + (i * file.e_phentsize)).p_type ==
            PT_INTERP) {
            return false;
        }
    }
    return program.starts_with(ELFMAG);
}

} // namespace

Expected<> can_make_rootfs() {
    static const bool found = is_static(find_program("busybox").value_or(""));
    if (found) {
        return {};
    }
    return because(
        "there is no static busybox to make a root from: install busybox-static, or give "
        "--rootfs");
}

void make_rootfs(const fs::path& folder) {
    fs::create_directory(folder);
    for (const char* name : mount_points) {
        fs::create_directory(folder / name);
    }
    fs::create_directory(folder / "bin");
    fs::create_directory(folder / "etc");
    const fs::path busybox = find_program("busybox").value_or("busybox");
    fs::copy_file(busybox, folder / "bin/busybox");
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
