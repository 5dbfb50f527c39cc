#include "lab/qemu.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "lab/cache.hpp"

#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace stackrig {
namespace {

/// The TCP port on which the process listens, or 0. QMP has no query for a forwarded port.
int listening_port(const Process& process) {
    Strings open_files;
    for (const fs::path& link : list_directory(proc_path(process.pid()) / "fd")) {
        std::error_code ignored;
        open_files.push_back(fs::read_symlink(link, ignored));
    }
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
    return read_file(fmt::format("/proc/self/fd/{}", log_.get())).value_or("");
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
