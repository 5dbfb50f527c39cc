#include "trials/exposure/program.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "probe/program.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

namespace stackrig {
namespace {

const fs::path installed_path = "/bin/stackrig-probe";

/// Memory comes first, since the others may be part of the user's root.
constexpr std::array unpacking_directories{"/dev/shm", "/tmp", "/var/tmp"};

Strings carried_paths(const std::string& id) {
    Strings paths;
    for (const char* directory : unpacking_directories) {
        paths.push_back(fmt::format("{}/.{}-probe", directory, id));
    }
    return paths;
}

Fd sealed_program() {
    Fd file(memfd_create("stackrig-probe", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || !write_all(file.get(), probe::program_bytes()) ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) !=
            0) {
        throw_errno("put the probe into memory");
    }
    return file;
}

} // namespace

Expected<> can_probe() {
    if (probe::program_bytes().empty()) {
        return because("the probe is supported only on x86-64");
    }
    static const Finished trial = run(probe_command({"--exit"}));
    return require(trial.ok(), "this host does not let the probe run: " + trial.complaint());
}

Command probe_command(const Strings& arguments) {
    static const Fd program = sealed_program();
    Command command{.words = {fmt::format("/proc/self/fd/{}", program.get())},
                    .environment = {"LANG=C"}};
    append(command.words, arguments);
    return command;
}

Strings probe_arguments(const Strings& paths) {
    Strings arguments = split(run_or_throw(probe_command({"--facts"})));
    if (in_lab()) {
        // Nothing there belongs to anyone, and an emulated CPU is slow.
        append(arguments, {"--load-modules", "--timeout=20000"});
    }
    for (const std::string& path : paths) {
        arguments.push_back("--path=" + path);
    }
    return arguments;
}

fs::path install_probe(const fs::path& root) {
    fs::path file = root / installed_path.relative_path();
    if (!probe::program_bytes().empty()) {
        create_file(file, probe::program_bytes());
        fs::permissions(file, fs::perms{0755});
    }
    return file;
}

Workload installed_probe(const Strings& arguments) {
    return {fmt::format("exec {} {}", installed_path.string(), shell_line(arguments)), ""};
}

Workload carried_probe(const Strings& arguments, const std::string& id) {
    // With -C the shell follows no link that was planted under the name. --exit shows whether the
    // directory lets a program run.
    return {fmt::format("set -C; for p in {}; do "
                        "if echo {} | base64 -d >$p && chmod 700 $p && $p --exit; "
                        "then $p {}; rm -f $p; exit 0; fi; rm -f $p; done; exit 1",
                        shell_line(carried_paths(id)), probe::program_in_base64(),
                        shell_line(arguments)),
            ""};
}

void remove_carried_probe(const std::string& id) {
    for (const std::string& path : carried_paths(id)) {
        unlink(path.c_str());
    }
}

} // namespace stackrig
