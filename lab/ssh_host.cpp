#include "lab/ssh_host.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/progress.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {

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

Exit SshHost::run_into(int output, const Strings& words, const Strings& secrets) {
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
