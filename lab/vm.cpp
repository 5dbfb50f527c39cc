#include "lab/vm.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {

Vm::Vm(Boot boot, const fs::path& stackrig) {
    provide_image();
    if (const Fd lock = lock_lab_cache(); !is_present(Snapshot::of(boot).memory)) {
        announce(fmt::format("lab: booting with {}, once, to take a snapshot", name_of(boot)));
        qemu_ = std::make_unique<Qemu>(boot, false);
        await_boot();
        qemu_->save();
    }
    progress(fmt::format("lab: resuming the {} boot", name_of(boot)));
    qemu_ = std::make_unique<Qemu>(boot, true);
    // The guest's clock stood still in the snapshot.
    run_script(fmt::format("date -s @{} >/dev/null && cat >/usr/local/bin/stackrig && "
                           "chmod 755 /usr/local/bin/stackrig",
                           std::time(nullptr)),
               open_or_throw(stackrig, O_RDONLY).get());
    clear_progress();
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
    return {.words = words, .directory = image_folder()};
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
    const auto started = Clock::now();
    const auto answers = [&] {
        qemu_->require_alive();
        progress(fmt::format("lab: booting, {} s", since(started).count() / 1000));
        return stackrig::run(ssh_with("true", {"-o", "ConnectTimeout=5"})).ok();
    };
    // Now and then an emulated kernel sticks as it boots, so it gets a second, longer try. A
    // sound boot on a slow and busy host can take two minutes.
    for (Seconds patience{180}; !wait_until(answers, after(patience)); patience *= 2) {
        const std::string stuck = "the lab does not boot. Its console says: " + qemu_->last_words();
        if (patience > Seconds{300}) {
            throw Error(stuck + ". `stackrig lab clean` starts afresh");
        }
        announce(stuck + ". Trying again");
        qemu_->reset();
    }
    // A unit that has failed is no reason to give up: the trials check what they need.
    run_script("systemctl is-system-running --wait >/dev/null; sync");
}

void Vm::expect_guests() {
    // On two emulated CPUs, QEMU 7.2 lets a few nested VMs corrupt the lab's kernel.
    if (!has_kvm()) {
        run_script("echo 0 >/sys/devices/system/cpu/cpu1/online");
    }
}

Exit Vm::run_into(int output, const Strings& words, const Strings& secrets) {
    const Fd input = memory_file(exports(secrets));
    Child child(becoming(ssh(fmt::format(R"sh(eval "$(cat)" && {} && exec {})sh",
                                         enter_working_folder(), shell_line(words))),
                         {.in = input.get(), .out = output, .err = STDERR_FILENO}));
    return wait_for_good(child);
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
    return wait_for_good(child);
}

void Vm::reset() {
    qemu_->reset();
    await_boot();
}

} // namespace stackrig
