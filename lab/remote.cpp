#include "lab/remote.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/progress.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {

std::string Remote::there(const std::string& path) const {
    return path.starts_with('/') ? stage + path : path;
}

std::string Remote::as_here(std::string text) const {
    return stage.empty() ? text : replace_all(std::move(text), stage, "");
}

void Remote::carry_in(const std::vector<fs::path>& paths, Existing existing) {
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
            const std::string link =
                shell_quote(there(given.has_filename() ? given : given.parent_path()));
            links.push_back(fmt::format(
                R"sh( && {{ test -e {0} || {{ mkdir -p "$(dirname {0})" && ln -s {1} {0}; }}; }})sh",
                link, shell_quote(there(real))));
        }
    }
    Pipe pipe;
    Child packer(becoming({tar}, {.out = pipe.write.get(), .err = STDERR_FILENO}));
    pipe.write.close();
    // On a machine with other users, one of them may have the number of a file's owner here.
    const std::string place =
        stage.empty() ? "--absolute-names" : "--no-same-owner -C " + shell_quote(stage);
    run_script(fmt::format("tar --extract {} --warning=none {}{}", place,
                           existing == Existing::keep ? "--skip-old-files" : "--overwrite",
                           join(links, "")),
               pipe.read.get());
    if (!wait_for_good(packer).ok()) {
        throw Error("some files could not be read, to be carried to " + name());
    }
}

void Remote::carry_out(const fs::path& folder) {
    // One file at a time, by its bare name: an archive from there could write anywhere.
    const std::string listed =
        run({"find", there(fs::absolute(folder)), "-maxdepth", "1", "-type", "f", "-print0"}).out;
    fs::create_directories(folder);
    for (const fs::path file : split(listed, {"\0", 1})) {
        const Finished copy = run({"cat", file});
        if (!copy.ok()) {
            throw Error("cannot bring " + file.string() + " back from " + name());
        }
        write_durably(folder / file.filename(), as_here(copy.out));
    }
}

Finished Remote::run(const Strings& words, const Strings& secrets) {
    const Fd output = memory_file();
    const Exit exit = run_into(output.get(), words, secrets, [] {});
    return {.exit = exit, .out = read_from_start(output), .err = {}};
}

std::string Remote::run_script(const std::string& script, int input) {
    const Finished finished = stackrig::run(ssh(script), Seconds{1800}, input);
    if (!finished.ok()) {
        throw Error("a command failed on " + name() + " with " + finished.complaint());
    }
    return finished.out;
}

std::string Remote::enter_working_folder() const {
    return fmt::format("mkdir -p {0} && cd {0}", shell_quote(there(fs::current_path())));
}

std::string Remote::exports(const Strings& secrets) {
    return secrets.empty() ? "" : "export " + shell_line(secrets);
}

Exit Remote::wait_for_good(Child& child) {
    std::optional<Exit> exit;
    while (!(exit = child.wait(after(Seconds{3600})))) {
    }
    return *exit;
}

SshHost::SshHost(std::string destination) : destination_(std::move(destination)) {
    if (!find_program("ssh")) {
        throw Error("--host needs ssh; install the package openssh-client");
    }
    stage = "/var/tmp/stackrig-stage-" + random_hex(16);
    // A shifted root must pass through.
    const Finished made = stackrig::run(SshHost::ssh("mkdir -m 711 " + stage));
    if (!made.ok()) {
        throw Error(fmt::format("cannot reach {} as root: {}. It needs a key that ssh can use "
                                "without asking, and root or sudo without a password",
                                destination_, made.complaint()));
    }
    try {
        install();
    } catch (...) {
        remove_stage();
        throw;
    }
}

SshHost::~SshHost() {
    remove_stage();
}

void SshHost::install() {
    const Fd self = open_or_throw("/proc/self/exe", O_RDONLY);
    const Finished started =
        stackrig::run(ssh(fmt::format("cat >{0} && chmod 755 {0} && {0} --version", program())),
                      Seconds{600}, self.get());
    if (!started.ok()) {
        throw Error(
            fmt::format("this stackrig cannot start on {}: {}. That host needs the same "
                        "architecture, as new a glibc, the libraries that `ldd` lists for it, "
                        "and a /var/tmp that allows programs; or build stackrig there",
                        destination_, as_here(started.complaint())));
    }
}

void SshHost::remove_stage() const {
    const SignalBlocker blocker;
    try {
        run_or_throw(ssh("rm -rf --one-file-system " + stage));
    } catch (const Error&) {
        announce("stackrig: remove " + stage + " on " + destination_ + ", which is out of reach");
    }
}

Command SshHost::ssh(const std::string& script) const {
    const char* const as_root =
        R"sh(test "$(id -u)" = 0 && exec sh -c "$0"; exec sudo -n sh -c "$0")sh";
    return {{"ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", "-o",
             "ServerAliveInterval=30", "--", destination_,
             shell_line({"sh", "-c", as_root, script})}};
}

Exit SshHost::run_into(int output, const Strings& words, const Strings& secrets,
                       const Meanwhile& meanwhile) {
    // No signal crosses ssh, but the end of the input does, even if this process is killed. The
    // rig over there then puts its host back.
    const std::string exported = exports(secrets);
    const std::string script = fmt::format(
        R"sh(eval "$(dd bs=1 count={} 2>/dev/null)" && {} && exec 3<&0 || exit 3
        {} 3<&- & rig=$!
        {{ cat <&3; kill $rig; }} >/dev/null 2>&1 & tether=$!
        wait $rig; status=$?; kill $tether 2>/dev/null; exit $status)sh",
        exported.size(), enter_working_folder(), shell_line(words));
    Pipe tether;
    Child child(
        becoming(ssh(script), {.in = tether.read.get(), .out = output, .err = STDERR_FILENO}));
    write_all(tether.write.get(), exported);
    try {
        meanwhile();
        return wait_for_good(child);
    } catch (const Interrupted&) {
        const SignalBlocker blocker;
        tether.write.close();
        if (const auto exit = child.wait(after(Seconds{600}));
            !exit || exit->code == 4 || exit->code == 255) {
            throw UndoError(destination_ + " may not be as it was; run `stackrig restore` there");
        }
        throw;
    }
}

} // namespace stackrig
