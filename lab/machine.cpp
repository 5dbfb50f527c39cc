#include "lab/machine.hpp"

#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "lab/image.hpp"
#include "lab/own_image.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Strings suite_words(const fs::path& image, Boot boot) {
    // Emulation is slow enough without mitigations, and fixed addresses let QEMU reuse the code
    // that it has translated. None of these bears on a layer. An emulated kernel now and then
    // panics as it patches its own code at boot, and then starts again by itself.
    const std::string kernel_flags =
        fmt::format("root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off nokaslr "
                    "norandmaps init_on_alloc=0 panic=1 {}",
                    boot == Boot::selinux ? "security=selinux apparmor=0 enforcing=1" : "");
    return {"-smp",           "2",       "-kernel",   image / "kernel", "-initrd",
            image / "initrd", "-append", kernel_flags};
}

Strings own_image_words(const fs::path& image) {
    // With one emulated CPU, a kernel that is not ours to tune cannot panic as it patches itself.
    // Some boot loaders need a display, and with graphics=off the BIOS writes to the console too.
    return {"-smp", has_kvm() ? "2" : "1", "-machine", "graphics=off", "-device", "VGA",
            "-blockdev",
            "driver=vvfat,node-name=seed,read-only=on,label=CIDATA,dir=" +
                qemu_option_value(image / seed_folder),
            // It comes after the disk on the bus, so that an image finds its root on the first.
            "-device", "virtio-blk-pci,drive=seed,addr=0x10"};
}

/// What `-cpu host` stands for.
std::string host_cpu() {
    std::string cpu;
    for (const std::string& line : split(read_file("/proc/cpuinfo").value_or(""), "\n")) {
        if (starts_with_any(line, {"vendor_id", "cpu family", "model", "stepping", "flags"})) {
            cpu += line;
        }
        if (line.starts_with("flags")) {
            break;
        }
    }
    return cpu;
}

} // namespace

const char* name_of(Boot boot) {
    return std::array{"apparmor", "selinux", "own"}.at(static_cast<std::size_t>(boot));
}

std::string qemu_option_value(const fs::path& path) {
    return replace_all(path, ",", ",,");
}

Machine::Machine(const LabSystem& system, Boot how)
    : boot(system.is_own_image() ? Boot::own : how), image(image_folder(system)) {
    const bool kvm = has_kvm();
    // With erms, the guest copies and clears memory with instructions that QEMU runs byte by byte.
    const char* cpu = kvm ? "host" : "max,la57=off,erms=off";
    words = {qemu_program, "-nodefaults", "-no-user-config", "-display", "none", "-machine", "q35",
             "-accel", kvm ? "kvm" : "tcg,thread=multi", "-cpu", cpu, "-m", "4096",
             // With restrict=on the guest reaches nothing. Port 0 has the kernel choose a free one.
             "-netdev", "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:0-:22", "-device",
             "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci", "-serial",
             "file:/dev/stderr", "-chardev", "socket,id=monitor,fd=0", "-mon", "monitor"};
    append(words, boot == Boot::own ? own_image_words(image) : suite_words(image, boot));
}

SavedVm Machine::snapshot_in(const fs::path& folder) const {
    const fs::path binary = find_program(qemu_program).value_or(qemu_program);
    std::error_code ignored;
    const std::string stamp =
        sha256(fmt::format("{} {} {}", join(words, " "), has_kvm() ? host_cpu() : "",
                           fs::last_write_time(binary, ignored).time_since_epoch().count()));
    const fs::path stem = folder / fmt::format("{}-{}", name_of(boot), stamp.substr(0, 8));
    return {.disk = stem.string() + ".qcow2", .memory = stem.string() + ".memory"};
}

} // namespace stackrig
