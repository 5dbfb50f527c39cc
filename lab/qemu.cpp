#include "lab/qemu.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "lab/image.hpp"

#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr std::size_t memory_in_mib = 4096;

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
    for (const std::string& line : split(read_or_empty("/proc/cpuinfo"), "\n")) {
        if (starts_with_any(line, {"vendor_id", "cpu family", "model", "stepping", "flags"})) {
            cpu += line;
        }
        if (line.starts_with("flags")) {
            break;
        }
    }
    return cpu;
}

/// The TCP port on which the process listens, or 0. QMP has no query for a forwarded port.
int listening_port(const Process& process) {
    const Strings open_files = process.open_files();
    for (const std::string& line : split(process.read("net/tcp"), "\n")) {
        // proc_net(5): the local ADDRESS:PORT is second, the state fourth and the inode tenth.
        const Strings fields = split(line);
        if (fields.size() > 9 && fields[3] == "0A" &&
            has(open_files, "socket:[" + fields[9] + "]")) {
            return parse_number<int>(split(fields[1], ":").back(), 16).value_or(0);
        }
    }
    return 0;
}

} // namespace

std::size_t room_for_labs() {
    const Strings free = split(status_field(read_or_empty("/proc/meminfo"), "MemAvailable"));
    const std::size_t kib = free.empty() ? 0 : parse_number<std::size_t>(free[0]).value_or(0);
    return std::clamp<std::size_t>(kib / 1024 / memory_in_mib, 1, usable_cores());
}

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
    // Linux 5.15 and 6.1 take fsrm to imply it, and their memmove would then lose its check of
    // length.
    const char* cpu = kvm ? "host" : "max,la57=off,erms=off,fsrm=off";
    words = {qemu_program, "-nodefaults", "-no-user-config", "-display", "none", "-machine", "q35",
             "-accel", kvm ? "kvm" : "tcg,thread=multi", "-cpu", cpu, "-m",
             std::to_string(memory_in_mib),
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

void create_overlay(const fs::path& disk, const BaseDisk& base) {
    Strings words{"qemu-img", "create", "-f", "qcow2", "-F", base.format, "-b", base.file, disk};
    if (base.bytes != 0) {
        words.push_back(std::to_string(base.bytes));
    }
    run_or_throw({words});
}

Qemu::Qemu(const Machine& machine, const fs::path& disk, Writes writes, const fs::path& memory) {
    const bool resume = !memory.empty();
    Strings words = machine.words;
    // The machine's words name its snapshots, which are good whatever the monitor's protocol is.
    std::ranges::replace(words, std::string("monitor"), std::string("monitor,mode=control"));
    append(words, {"-drive",
                   fmt::format("file={},if=none,id=root,format=qcow2,cache=unsafe,snapshot={}",
                               qemu_option_value(disk), writes == Writes::discard ? "on" : "off"),
                   "-device", "virtio-blk-pci,drive=root,bootindex=1"});
    if (resume) {
        append(words, {"-incoming", "exec:cat " + shell_quote(memory.string())});
    }
    {
        Pipe ends = Pipe::of_sockets();
        monitor_ = std::move(ends.read);
        const Fd& theirs = ends.write;
        process_ = std::make_unique<Child>(
            becoming({words}, {.in = theirs.get(), .out = log_.get(), .err = log_.get()}));
    }
    ask("qmp_capabilities");
    port_ = listening_port(process_->process());
    if (port_ == 0) {
        throw Error("QEMU listens on no port that leads to the lab");
    }
    if (resume) {
        wait_until([&] { return ask("query-status")["status"] != "inmigrate"; },
                   after(Seconds{300}));
        ask("cont");
    }
}

std::string Qemu::console() const {
    return read_or_empty(fmt::format("/proc/self/fd/{}", log_.get()));
}

std::uint64_t Qemu::bytes_read() {
    for (const nlohmann::json& disk : ask("query-blockstats")) {
        if (disk.value("device", "") == "root") {
            return disk.at("stats").at("rd_bytes");
        }
    }
    return 0;
}

void Qemu::require_alive() {
    if (const auto exit = process_->wait(Clock::now())) {
        throw Error(fmt::format("the lab's QEMU ended with {}: {}. `stackrig lab clean` starts "
                                "afresh",
                                exit->text(), last_words(console())));
    }
}

nlohmann::json Qemu::next_message(Deadline deadline) {
    while (!contains(unread_, "\n")) {
        std::array<char, 4096> buffer{};
        const ssize_t count = wait_readable({monitor_.get()}, deadline)
                                  ? read(monitor_.get(), buffer.data(), buffer.size())
                                  : 0;
        if (count <= 0) {
            process_->wait(after(Seconds{5}));
            require_alive();
            throw Error("the lab's QEMU does not answer");
        }
        unread_.append(buffer.data(), static_cast<std::size_t>(count));
    }
    const std::string line = unread_.substr(0, unread_.find('\n') + 1);
    unread_.erase(0, line.size());
    return nlohmann::json::parse(line, nullptr, false);
}

nlohmann::json Qemu::ask(const std::string& command) {
    return ask(command, nlohmann::json::object());
}

nlohmann::json Qemu::ask(const std::string& command, const nlohmann::json& arguments) {
    write_all(monitor_.get(),
              nlohmann::json{{"execute", command}, {"arguments", arguments}}.dump() + "\n");
    const Deadline deadline = after(Seconds{600});
    // The greeting and events come between the answers.
    while (true) {
        nlohmann::json message = next_message(deadline);
        if (message.contains("return")) {
            return message["return"];
        }
        if (message.contains("error")) {
            throw Error(fmt::format("the lab's QEMU refused {}: {}", command,
                                    message["error"].value("desc", "")));
        }
    }
}

void Qemu::save(const fs::path& memory) {
    ask("stop");
    ask("migrate-set-parameters", {{"max-bandwidth", std::uint64_t{100} << 30U}});
    ask("migrate", {{"uri", "exec:cat >" + shell_quote(memory.string())}});
    std::string status;
    const auto has_ended = [&] {
        status = ask("query-migrate").value("status", "");
        return status == "completed" || status == "failed" || status == "cancelled";
    };
    if (!wait_until(has_ended, after(Seconds{600})) || status != "completed") {
        throw Error(fmt::format("the lab's snapshot could not be written; is {} full? {}",
                                lab_cache().string(), last_words(console())));
    }
    // QEMU may end before it answers.
    write_all(monitor_.get(), R"({"execute": "quit"})");
    process_->wait(after(Seconds{60}));
}

void Qemu::reset() {
    ask("system_reset");
}

} // namespace stackrig
