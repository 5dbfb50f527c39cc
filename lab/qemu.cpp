#include "lab/qemu.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "lab/image.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr const char* program = "qemu-system-x86_64";

/// In QEMU's options a comma ends a value, unless it is doubled.
std::string option_value(const fs::path& path) {
    return replace_all(path, ",", ",,");
}

Strings machine(Boot boot) {
    const bool kvm = has_kvm();
    // Emulation is slow enough without mitigations, and fixed addresses let QEMU reuse the code
    // that it has translated. None of these bears on a layer. An emulated kernel now and then
    // panics
    // as it patches its own code at boot, and then starts again by itself.
    const std::string kernel_flags =
        fmt::format("root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off nokaslr "
                    "norandmaps init_on_alloc=0 panic=1 {}",
                    boot == Boot::selinux ? "security=selinux apparmor=0 enforcing=1" : "");
    // With erms, the guest copies and clears memory with instructions that QEMU runs byte by byte.
    const char* cpu = kvm ? "host" : "max,la57=off,erms=off";
    return {program, "-nodefaults", "-no-user-config", "-display", "none", "-machine", "q35",
            "-accel", kvm ? "kvm" : "tcg,thread=multi", "-cpu", cpu, "-smp", "2", "-m", "4096",
            "-kernel", image_folder() / "kernel", "-initrd", image_folder() / "initrd", "-append",
            kernel_flags,
            // With restrict=on the guest reaches nothing. Port 0 has the kernel choose a free one.
            "-netdev", "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:0-:22", "-device",
            "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci", "-serial",
            "file:/dev/stderr", "-chardev", "socket,id=monitor,fd=0", "-mon", "monitor"};
}

} // namespace

Snapshot Snapshot::of(Boot boot) {
    const fs::path binary = find_program(program).value_or(program);
    std::error_code ignored;
    const std::string stamp =
        sha256(fmt::format("{} {}", join(machine(boot), " "),
                           fs::last_write_time(binary, ignored).time_since_epoch().count()));
    const fs::path stem = image_folder() / fmt::format("{}-{}", name_of(boot), stamp.substr(0, 8));
    return {.disk = stem.string() + ".qcow2", .memory = stem.string() + ".memory"};
}

Qemu::Qemu(Boot boot, bool resume) : boot_(boot) {
    const Snapshot snapshot = Snapshot::of(boot);
    Strings words = machine(boot);
    append(words, {"-drive", fmt::format("file={},if=virtio,format=qcow2,cache=unsafe,snapshot={}",
                                         option_value(snapshot.disk), resume ? "on" : "off")});
    if (resume) {
        append(words, {"-incoming", "exec:cat " + shell_quote(snapshot.memory.string())});
    } else {
        run_or_throw(
            {{"qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", "disk.raw", snapshot.disk}});
    }
    {
        Pipe ends = Pipe::of_sockets();
        monitor_ = std::move(ends.read);
        const Fd& theirs = ends.write;
        process_ = std::make_unique<Child>(
            becoming({words}, {.in = theirs.get(), .out = log_.get(), .err = log_.get()}));
    }
    ask("");
    // The line reads: TCP[HOST_FORWARD] FD 127.0.0.1 PORT ...
    const Strings table = split(ask("info usernet"));
    for (std::size_t i = 0; i + 3 < table.size(); ++i) {
        if (table[i] == "TCP[HOST_FORWARD]") {
            port_ = parse_number<int>(table[i + 3]).value_or(0);
        }
    }
    if (port_ == 0) {
        throw Error("QEMU did not say which port leads to the lab");
    }
    if (resume) {
        wait_until([&] { return !contains(ask("info status"), "inmigrate"); }, after(Seconds{300}));
        ask("cont");
    }
}

std::string Qemu::last_words() const {
    return stackrig::last_words(
        read_file(fmt::format("/proc/self/fd/{}", log_.get())).value_or(""));
}

void Qemu::require_alive() {
    if (const auto exit = process_->wait(Clock::now())) {
        throw Error(fmt::format("the lab's QEMU ended with {}: {}. `stackrig lab clean` starts "
                                "afresh",
                                exit->text(), last_words()));
    }
}

std::string Qemu::ask(const std::string& command) {
    if (!command.empty()) {
        write_all(monitor_.get(), command + "\n");
    }
    const Deadline deadline = after(Seconds{600});
    std::string answer;
    while (!answer.ends_with("(qemu) ")) {
        std::array<char, 4096> buffer{};
        const ssize_t count = wait_readable({monitor_.get()}, deadline)
                                  ? read(monitor_.get(), buffer.data(), buffer.size())
                                  : 0;
        if (count <= 0) {
            process_->wait(after(Seconds{5}));
            require_alive();
            throw Error("the lab's QEMU does not answer");
        }
        answer.append(buffer.data(), static_cast<std::size_t>(count));
    }
    return answer;
}

void Qemu::save() {
    const Snapshot snapshot = Snapshot::of(boot_);
    const fs::path draft = draft_of(snapshot.memory);
    ask("stop");
    ask("migrate_set_parameter max-bandwidth 100G");
    // The monitor has quoting of its own, on top of the shell's.
    const std::string target = "exec:cat >" + shell_quote(draft.string());
    ask("migrate \"" + replace_all(replace_all(target, "\\", "\\\\"), "\"", "\\\"") + "\"");
    if (!contains(ask("info migrate"), "completed")) {
        throw Error("the lab's snapshot could not be written; is " + lab_cache().string() +
                    " full?");
    }
    write_all(monitor_.get(), "quit\n");
    process_->wait(after(Seconds{60}));
    fs::rename(draft, snapshot.memory);
}

void Qemu::reset() {
    ask("system_reset");
}

} // namespace stackrig
