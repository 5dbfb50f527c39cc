#include "commands/subcommand.hpp"

#include "commands/lab_flags.hpp"
#include "commands/output.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "lab/cache.hpp"
#include "lab/image.hpp"
#include "lab/vm.hpp"
#include "reports/listing.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

struct ShellOptions {
    LabOptions system;
    bool selinux = false;
    Strings engines;
    Strings binaries;
    Strings files;
    Strings command;
};

FlagTable lab_shell_flags(ShellOptions& options) {
    FlagTable flags = lab_flags(options.system);
    append(
        flags,
        {
            Flag{"--selinux", &options.selinux, "", "Use the SELinux boot, not the AppArmor one"}
                .with(&Flag::excludes, "--lab-image"),
            {"--engine", &options.engines, "NAME|FILE", "Add what this engine needs in the lab"},
            Flag{"--binary", &options.binaries, "[NAME=]PATH", "A program of that engine's"}.with(
                &Flag::needs, "--engine"),
            {"--file", &options.files, "PATH", "Carry this in"},
            {command_flag, &options.command, "COMMAND",
             "A command to run in the place of the shell"},
        });
    return flags;
}

/// Returns the status of the guest's command, which may be any number.
ExitCode lab_shell_command(const ShellOptions& options) {
    for (const std::string& file : options.files) {
        if (!fs::exists(file)) {
            throw InputError("--file " + file + ": there is no such file; check its path");
        }
    }
    Request request;
    request.engines = options.engines;
    request.binaries = options.binaries;
    request.policies = {"default"};
    const Plan plan = make_plan(request);
    const std::vector<LabSystem> systems = lab_systems(options.system, plan);
    if (systems.size() > 1) {
        throw InputError("`lab shell` takes one system; give --lab-suite once");
    }
    Vm vm(systems.front(), options.selinux ? Boot::selinux : Boot::apparmor);
    vm.carry_in(plan.files, Vm::Existing::replace);
    vm.carry_in({options.files.begin(), options.files.end()}, Vm::Existing::replace);
    const Exit exit = vm.attach(options.command);
    return ExitCode{exit.signal == 0 ? exit.code : 128 + exit.signal};
}

Section cache_section() {
    Section section{"Images, each with its layers, in " + lab_cache().string(), {}};
    for (const CacheEntry& entry : cache_entries()) {
        section.rows.push_back(
            {entry.name(), fmt::format("{} MiB", (entry.bytes >> 20U) + 1), entry.summary});
    }
    if (section.rows.empty()) {
        section.rows.push_back({"none", "", ""});
    }
    return section;
}

ExitCode lab_status_command() {
    const auto state = [](const fs::path& path) { return is_present(path) ? "ready" : "not made"; };
    const auto possible = can_run_lab();
    const LabSystem usual;
    Section section{"The lab",
                    {{"programs", possible ? "ready" : "missing", possible ? "" : possible.error()},
                     {"speed", has_kvm() ? "KVM" : "emulated", ""},
                     {"image", state(image_folder(usual)), image_folder(usual)}}};
    for (const Boot boot : {Boot::apparmor, Boot::selinux}) {
        const Machine machine(usual, boot);
        section.rows.push_back({name_of(boot) + std::string(" snapshot"),
                                state(machine.snapshot_in(machine.image).memory), ""});
    }
    print(listing({section, cache_section()}));
    return ExitCode::measured;
}

FlagTable lab_clean_flags(Strings& names) {
    return {
        {"NAME", &names, "", "A suite, or a name from `lab status`; with none, everything goes"}};
}

ExitCode lab_clean_command(const Strings& names) {
    clean_lab_cache(names);
    print(names.empty() ? "The lab's images and snapshots are removed.\n"
                        : "Removed " + printable(join(names, ", ")) + ".\n");
    return ExitCode::measured;
}

} // namespace

Subcommand lab_subcommand() {
    return {
        .name = "lab",
        .help = "Look after the throwaway VM",
        .subcommands = {with_options("shell", "Open a shell in the lab, or run -- COMMAND there",
                                     lab_shell_flags, lab_shell_command),
                        {"status", "List the cached images, with their sizes", lab_status_command},
                        with_options("clean", "Remove the images and snapshots, or those named",
                                     lab_clean_flags, lab_clean_command)}};
}

} // namespace stackrig
