#include "lab/vm.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/mounts.hpp"
#include "host/progress.hpp"
#include "lab/image.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

void show_boot_progress(Qemu& qemu, Clock::time_point started) {
    qemu.require_alive();
    progress(fmt::format("lab: booting, {} s", since(started).count() / 1000));
}

std::string console_report(const Qemu& qemu) {
    const std::string lines = last_console_lines(qemu.console());
    return lines.empty() ? "Its console says nothing." : "Its console's last lines are:\n" + lines;
}

std::string without_escapes(std::string_view line) {
    std::string text;
    for (std::size_t i = 0; i < line.size(); ++i) {
        if (line[i] != '\033') {
            text += line[i];
        } else if (line.substr(i + 1).starts_with('[')) {
            // Such a sequence ends with its first letter.
            i = std::min(line.find_first_not_of("0123456789;?=! ", i + 2), line.size());
        } else {
            ++i;
        }
    }
    return text;
}

} // namespace

std::string last_console_lines(std::string_view console, std::size_t count) {
    Strings lines;
    for (const std::string& raw : split(console, "\r\n")) {
        if (const std::string line = trim(without_escapes(raw)); !line.empty()) {
            lines.push_back("  " + printable(line.substr(0, 200)));
        }
    }
    lines.erase(lines.begin(),
                lines.end() - static_cast<std::ptrdiff_t>(std::min(count, lines.size())));
    return join(lines, "\n");
}

void await_suite(Qemu& qemu, const Knock& knock) {
    const auto started = Clock::now();
    const auto answers = [&] {
        show_boot_progress(qemu, started);
        return knock().ok();
    };
    // Now and then an emulated kernel sticks as it boots, so it gets a second, longer try. A
    // sound boot on a slow and busy host can take two minutes.
    for (Seconds patience{180}; !wait_until(answers, after(patience)); patience *= 2) {
        if (patience > Seconds{300}) {
            throw Error("the lab does not boot; `stackrig lab clean` starts afresh. " +
                        console_report(qemu));
        }
        announce("lab: the boot is stuck, and is tried again. " + console_report(qemu));
        qemu.reset();
    }
}

void await_own_image(Qemu& qemu, const Knock& knock) {
    const auto started = Clock::now();
    auto last_activity = started;
    std::pair<std::uint64_t, std::size_t> activity;
    for (Finished answer = knock(); !answer.ok(); answer = knock()) {
        show_boot_progress(qemu, started);
        if (const std::pair now(qemu.bytes_read(), qemu.console().size()); now != activity) {
            activity = now;
            last_activity = Clock::now();
        }
        // How long a boot takes is not known, so it is stuck only if it has long done nothing.
        const bool has_loader = activity.first > 1U << 16U;
        if (since(last_activity) > Seconds{has_loader ? 180 : 15} ||
            since(started) > Seconds{1800}) {
            const std::string why =
                has_loader ? "it does not let root in over SSH (" + last_words(answer.err) +
                                 "); it needs cloud-init with its NoCloud source, sshd and DHCP"
                           : "the BIOS finds no boot loader on it; it must be for x86-64, and "
                             "not for UEFI alone";
            throw Error("the image does not boot: " + why + ". " + console_report(qemu));
        }
        // Each knock takes time from an emulated guest.
        wait_readable({}, after(Seconds{3}));
    }
}

Vm::Vm(const LabSystem& system, Boot boot, const fs::path& stackrig) : machine_(system, boot) {
    require_root("the lab");
    if (const auto possible = can_run_lab(system); !possible) {
        throw Error(possible.error());
    }
    const fs::path folder = top_folder(system);
    const SavedVm snapshot = machine_.snapshot_in(folder);
    if (!is_present(snapshot.memory)) {
        const Fd lock = lock_lab_cache();
        provide_image(system);
        if (!is_present(machine_.snapshot_in(machine_.image).memory)) {
            take_first_snapshot(system);
        }
        if (!is_present(snapshot.memory)) {
            take_layer_snapshot(system.software, folder);
        }
    }
    progress(fmt::format("lab: resuming the {} boot of {}", name_of(machine_.boot), system.name()));
    resume(snapshot.disk, Qemu::Writes::discard, snapshot.memory);
    install(stackrig);
    clear_progress();
}

void Vm::take_first_snapshot(const LabSystem& system) {
    announce(
        fmt::format("lab: booting {}{}, once, to take a snapshot", system.name(),
                    system.is_own_image() ? "" : std::string(" with ") + name_of(machine_.boot)));
    const SavedVm snapshot = machine_.snapshot_in(machine_.image);
    try {
        create_overlay(snapshot.disk, system.is_own_image() ? examine_own_image(system.image)
                                                            : BaseDisk{"disk.raw", "raw"});
        qemu_ = std::make_unique<Qemu>(machine_, snapshot.disk, Qemu::Writes::keep);
        await_boot();
        // This file tells the rig that nothing here belongs to anyone.
        run_script(": >/etc/stackrig-lab && sync");
        qemu_->save(draft_of(snapshot.memory));
        fs::rename(draft_of(snapshot.memory), snapshot.memory);
    } catch (...) {
        // The folder of the user's image holds nothing that took time to make.
        if (system.is_own_image()) {
            remove_tree(machine_.image);
        }
        throw;
    }
}

void Vm::take_layer_snapshot(const Software& software, const fs::path& layer) {
    announce("lab: adding your software, once, to take a snapshot");
    const SavedVm base = machine_.snapshot_in(machine_.image);
    const SavedVm snapshot = machine_.snapshot_in(layer);
    const bool is_new = !is_present(layer);
    // The layer's folder is filled from what the guest has, so the disk starts outside it.
    const fs::path disk = draft_of(base.disk);
    try {
        create_overlay(disk, {base.disk, "qcow2"});
        resume(disk, Qemu::Writes::keep, base.memory);
        add_software(*this, software, layer);
        run_script("sync");
        // QEMU opens the disk again by its name as it saves. The memory's file says that all is
        // ready.
        qemu_->save(draft_of(snapshot.memory));
        fs::rename(disk, snapshot.disk);
        fs::rename(draft_of(snapshot.memory), snapshot.memory);
    } catch (...) {
        fs::remove(disk);
        if (is_new) {
            remove_tree(layer);
        }
        throw;
    }
}

void Vm::resume(const fs::path& disk, Qemu::Writes writes, const fs::path& memory) {
    qemu_ = std::make_unique<Qemu>(machine_, disk, writes, memory);
    // The guest's clock stood still in the snapshot.
    run_script(fmt::format("date -s @{} >/dev/null", std::time(nullptr)));
}

void Vm::install(const fs::path& stackrig) {
    try {
        run_script("mkdir -p /usr/local/bin && cd /usr/local/bin && cat >stackrig && "
                   "chmod 755 stackrig && ./stackrig --version",
                   open_or_throw(stackrig, O_RDONLY).get());
    } catch (const Error& error) {
        throw Error(fmt::format("stackrig cannot start in the lab, whose system must be x86-64 "
                                "with glibc 2.34 or later: {}",
                                error.what()));
    }
}

Command Vm::ssh_with(const std::string& script, const Strings& flags) const {
    // ssh would expand a % in a path, and split it at blanks, so it is run in the image's folder.
    Strings words{"ssh", "-F", "none", "-i", "key", "-p", std::to_string(qemu_->ssh_port())};
    for (const char* option :
         {"UserKnownHostsFile=known-hosts", "HostKeyAlias=lab", "StrictHostKeyChecking=yes",
          "BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "LogLevel=ERROR",
          "KexAlgorithms=curve25519-sha256", "ServerAliveInterval=30", "ServerAliveCountMax=10"}) {
        append(words, {"-o", option});
    }
    append(words, flags);
    append(words, {"root@127.0.0.1", script});
    return {.words = words, .directory = machine_.image};
}

std::string Vm::run_script(const std::string& script, int input) {
    try {
        return Remote::run_script(script, input);
    } catch (const Error&) {
        qemu_->require_alive();
        throw;
    }
}

void Vm::await_boot() {
    const auto knock = [&] { return stackrig::run(ssh_with("true", {"-o", "ConnectTimeout=20"})); };
    if (machine_.boot == Boot::own) {
        await_own_image(*qemu_, knock);
    } else {
        await_suite(*qemu_, knock);
    }
    // A unit that has failed or hangs is no reason to give up: the trials check what they need.
    run_script("timeout 300 systemctl is-system-running --wait >/dev/null; sync");
}

void Vm::expect_guests() {
    // On two emulated CPUs, QEMU 7.2 lets a few nested VMs corrupt the lab's kernel.
    if (!has_kvm() && machine_.boot != Boot::own) {
        run_script("echo 0 >/sys/devices/system/cpu/cpu1/online");
    }
}

Exit Vm::run_into(int output, const Strings& words, const Strings& secrets,
                  const Meanwhile& meanwhile) {
    const Fd input = memory_file(exports(secrets));
    Child child(becoming(ssh(fmt::format(R"sh(eval "$(cat)" && {} && exec {})sh",
                                         enter_working_folder(), shell_line(words))),
                         {.in = input.get(), .out = output, .err = STDERR_FILENO}));
    return wait_for_session(child, meanwhile);
}

Exit Vm::attach(const Strings& words) {
    const bool terminal = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
    const std::string script =
        enter_working_folder() + " && exec " + (words.empty() ? "bash --login" : shell_line(words));
    const Executable client(ssh_with(script, terminal ? Strings{"-t"} : Strings{}));
    // It stays in this session, to keep the terminal.
    Child child([&]() -> int {
        client.enter({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
        client.exec();
        throw_errno("run ssh");
    });
    return wait_for_session(child, [] {});
}

Exit Vm::wait_for_session(Child& client, const Meanwhile& meanwhile) {
    const std::size_t said = qemu_->console().size();
    meanwhile();
    const Exit exit = wait_for_good(client);
    if (const std::string since = qemu_->console().substr(said);
        exit.code == 255 && contains(since, "Kernel panic")) {
        throw Error(
            "the lab's kernel has crashed, so run this again. Its last words were:\n" +
            last_console_lines(since.substr(0, since.find('\n', since.find("Kernel panic")))));
    }
    return exit;
}

void Vm::reset() {
    qemu_->reset();
    await_boot();
}

} // namespace stackrig
