#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "lab/vm.hpp"
#include "results/reports/listing.hpp"

namespace stackrig {
namespace {

struct ShellOptions {
    bool selinux = false;
    Strings files;
    Strings command;
};

FlagTable lab_shell_flags(ShellOptions& options) {
    return {
        {.name = "--selinux",
         .target = &options.selinux,
         .help = "Use the SELinux boot, not the AppArmor one"},
        {.name = "--file", .target = &options.files, .value_name = "PATH", .help = "Carry this in"},
        {.name = command_flag,
         .target = &options.command,
         .value_name = "COMMAND",
         .help = "A command to run in the place of the shell"},
    };
}

/// Returns the status of the guest's command, which may be any number.
ExitCode lab_shell_command(const ShellOptions& options) {
    for (const std::string& file : options.files) {
        if (!fs::exists(file)) {
            throw InputError("--file " + file + ": there is no such file; check its path");
        }
    }
    Vm vm(options.selinux ? Boot::selinux : Boot::apparmor);
    vm.carry_in({options.files.begin(), options.files.end()}, Vm::Existing::replace);
    const Exit exit = vm.attach(options.command);
    return ExitCode{exit.signal == 0 ? exit.code : 128 + exit.signal};
}

ExitCode lab_status_command() {
    const auto state = [](const fs::path& path) { return is_present(path) ? "ready" : "not made"; };
    const auto possible = can_run_lab();
    Section section{"The lab",
                    {{"programs", possible ? "ready" : "missing", possible ? "" : possible.error()},
                     {"speed", has_kvm() ? "KVM" : "emulated", ""},
                     {"image", state(image_folder()), image_folder()}}};
    for (const Boot boot : {Boot::apparmor, Boot::selinux}) {
        section.rows.push_back(
            {name_of(boot) + std::string(" snapshot"), state(Snapshot::of(boot).memory), ""});
    }
    print(listing({section}));
    return ExitCode::measured;
}

ExitCode lab_clean_command() {
    clean_lab_cache();
    print("The lab's images and snapshots are removed.\n");
    return ExitCode::measured;
}

} // namespace

Subcommand lab_subcommand() {
    return {
        .name = "lab",
        .help = "Look after the throwaway VM",
        .subcommands = {with_options("shell", "Open a shell in the lab, or run -- COMMAND there",
                                     lab_shell_flags, lab_shell_command),
                        {"status", "Say what is cached", lab_status_command},
                        {"clean", "Remove the images and snapshots", lab_clean_command}}};
}

} // namespace stackrig
