#include "commands/commands.hpp"
#include "commands/output.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "lab/vm.hpp"
#include "results/reports/listing.hpp"

namespace stackrig {

int lab_shell_command(const ShellOptions& options) {
    for (const std::string& file : options.files) {
        if (!fs::exists(file)) {
            throw InputError("--file " + file + ": there is no such file; check its path");
        }
    }
    Vm vm(options.selinux ? Boot::selinux : Boot::apparmor);
    vm.carry_in({options.files.begin(), options.files.end()}, Vm::Existing::replace);
    const Exit exit = vm.attach(options.command);
    return exit.signal == 0 ? exit.code : 128 + exit.signal;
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

} // namespace stackrig
