#include "engines/guest.hpp"

#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"

#include <cstring>

namespace stackrig {
namespace {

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

Expected<> can_make_kernel() {
    if (!is_x86_64) {
        return because("a guest's kernel is made only on x86-64; use such a host, or give the "
                       "engine a kernel of your own in the place of {kernel}");
    }
    static const std::string unpacker =
        payload_of(read_file(installed_kernel()).value_or("")).value_or(Payload{}).unpacker;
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
    // Left there, it would count as the engine's state, and be in the way of a relaunch.
    fs::remove_all(folder);
}

} // namespace stackrig
