#include "lab/vm.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

std::string in_working_folder(const Strings& words) {
    return fmt::format("mkdir -p {0} && cd {0} && exec {1}",
                       shell_quote(fs::current_path().string()),
                       words.empty() ? "bash --login" : shell_line(words));
}

Exit wait_for_good(Child& child) {
    std::optional<Exit> exit;
    while (!(exit = child.wait(after(Seconds{3600})))) {
    }
    return *exit;
}

} // namespace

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

Command Vm::ssh(const std::string& script, const Strings& flags) const {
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

void Vm::run_script(const std::string& script, int input) {
    const Finished finished = stackrig::run(ssh(script), Seconds{1800}, input);
    if (!finished.ok()) {
        qemu_->require_alive();
        throw Error("a command failed in the lab with " + finished.complaint());
    }
}

void Vm::await_boot() {
    const auto started = Clock::now();
    const auto answers = [&] {
        qemu_->require_alive();
        progress(fmt::format("lab: booting, {} s", since(started).count() / 1000));
        return stackrig::run(ssh("true", {"-o", "ConnectTimeout=5"})).ok();
    };
    // Now and then an emulated kernel sticks as it boots, so it gets longer tries.
    for (Seconds patience{90}; !wait_until(answers, after(patience)); patience *= 2) {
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

void Vm::carry_in(const std::vector<fs::path>& paths, Existing existing) {
    if (paths.empty()) {
        return;
    }
    Strings tar{"tar", "--create", "--absolute-names", "--numeric-owner", "--"};
    Strings links;
    for (const fs::path& path : paths) {
        // Links inside a folder stay links. One that is named stands for what it leads to.
        const fs::path given = fs::absolute(path).lexically_normal();
        const fs::path real = fs::canonical(path);
        add_once(tar, real.string());
        if (given != real && given != real / "") {
            const std::string name =
                shell_quote((given.has_filename() ? given : given.parent_path()).string());
            links.push_back(fmt::format(
                R"sh( && {{ test -e {0} || {{ mkdir -p "$(dirname {0})" && ln -s {1} {0}; }}; }})sh",
                name, shell_quote(real.string())));
        }
    }
    Pipe pipe;
    Child packer(becoming({tar}, {.out = pipe.write.get(), .err = STDERR_FILENO}));
    pipe.write.close();
    run_script(fmt::format("tar --extract --absolute-names --warning=none {}{}",
                           existing == Existing::keep ? "--skip-old-files" : "--overwrite",
                           join(links, "")),
               pipe.read.get());
    if (!wait_for_good(packer).ok()) {
        throw Error("some files could not be read, to be carried into the lab");
    }
}

void Vm::carry_out(const fs::path& folder) {
    // One file at a time, by its bare name: an archive from the guest could write anywhere.
    const std::string listed =
        run({"find", fs::absolute(folder), "-maxdepth", "1", "-type", "f", "-print0"}).out;
    fs::create_directories(folder);
    for (const fs::path file : split(listed, {"\0", 1})) {
        const Finished copy = run({"cat", file});
        if (!copy.ok()) {
            throw Error("cannot bring " + file.string() + " out of the lab");
        }
        write_durably(folder / file.filename(), copy.out);
    }
}

Finished Vm::run(const Strings& words, const Strings& secrets) {
    const Fd input = memory_file(secrets.empty() ? "" : "export " + shell_line(secrets));
    const Fd output = memory_file();
    Child child(becoming(ssh(R"sh(eval "$(cat)" && )sh" + in_working_folder(words)),
                         {.in = input.get(), .out = output.get(), .err = STDERR_FILENO}));
    const Exit exit = wait_for_good(child);
    return {.exit = exit, .out = read_from_start(output), .err = {}};
}

Exit Vm::attach(const Strings& words) {
    const bool terminal = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
    const Executable client(ssh(in_working_folder(words), terminal ? Strings{"-t"} : Strings{}));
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
