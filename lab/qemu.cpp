#include "lab/qemu.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "lab/cache.hpp"

#include <array>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {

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

std::string Qemu::console() const {
    return read_file(fmt::format("/proc/self/fd/{}", log_.get())).value_or("");
}

std::uint64_t Qemu::bytes_read() {
    // The line reads: root: rd_bytes=COUNT ...
    const Strings words = split(ask("info blockstats"), " =\r\n");
    for (std::size_t i = 0; i + 2 < words.size(); ++i) {
        if (words[i] == "root:") {
            return parse_number<std::uint64_t>(words[i + 2]).value_or(0);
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

void Qemu::save(const fs::path& memory) {
    ask("stop");
    ask("migrate_set_parameter max-bandwidth 100G");
    // The monitor has quoting of its own, on top of the shell's.
    const std::string target = "exec:cat >" + shell_quote(memory.string());
    ask("migrate \"" + replace_all(replace_all(target, "\\", "\\\\"), "\"", "\\\"") + "\"");
    if (!contains(ask("info migrate"), "completed")) {
        throw Error(fmt::format("the lab's snapshot could not be written; is {} full? {}",
                                lab_cache().string(), last_words(console())));
    }
    write_all(monitor_.get(), "quit\n");
    process_->wait(after(Seconds{60}));
}

void Qemu::reset() {
    ask("system_reset");
}

} // namespace stackrig
