#include "commands/lab.hpp"

#include "commands/output.hpp"
#include "commands/subcommand.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "lab/image.hpp"
#include "lab/vm.hpp"
#include "policies/import.hpp"
#include "reports/listing.hpp"

#include <algorithm>
#include <cctype>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// NAME or NAME=VERSION. apt would take other words for options, patterns or removals.
bool is_package_name(const std::string& word) {
    const auto is_alphanumeric = [](unsigned char sign) { return std::isalnum(sign) != 0; };
    return is_alphanumeric(word.front()) && !word.ends_with('-') &&
           std::ranges::all_of(word, [&](char sign) {
               return is_alphanumeric(sign) || contains("+.-=:~", {&sign, 1});
           });
}

Software software_of(const LabOptions& options) {
    Software software;
    for (const std::string& package : options.packages) {
        if (package.ends_with(".deb")) {
            if (!fs::is_regular_file(package)) {
                throw InputError("--lab-package " + package +
                                 ": there is no such file; check its path");
            }
            add_once(software.package_files, fs::absolute(package));
        } else if (!package.empty() && is_package_name(package)) {
            add_once(software.package_names, package);
        } else {
            throw InputError("--lab-package '" + package +
                             "': give one package's name, or a .deb file, with each flag");
        }
    }
    std::ranges::sort(software.package_names);
    for (const std::string& script : options.scripts) {
        software.scripts.push_back(
            {fs::absolute(script), plain_text({.file = script, .text = read_input(script)})});
    }
    return software;
}

/// It goes before the user's own scripts, which may then build on it.
void add_needs_of(const Engine& engine, Software& software) {
    const LabNeeds& needs = engine.lab;
    for (const std::string& package : needs.packages) {
        add_once(software.package_names, package);
    }
    std::ranges::sort(software.package_names);
    software.programs.insert(needs.given.begin(), needs.given.end());
    for (const std::string& name : needs.programs) {
        if (!needs.given.contains(name) && !needs.conda.empty()) {
            software.conda_programs[name] = needs.conda;
        }
    }
    if (!needs.npm.empty()) {
        add_once(software.npm_packages, needs.npm);
    }
    if (!needs.setup.empty()) {
        software.scripts.insert(software.scripts.begin(),
                                {"the set-up of " + engine.name, needs.setup, true});
    }
}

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

FlagTable lab_flags(LabOptions& options) {
    return {
        {"--lab-suite", &options.suites, "NAME", "The lab's Debian: bookworm, trixie or sid"},
        {"--lab-package", &options.packages, "NAME|FILE.deb", "Install this in the lab"},
        {"--lab-setup", &options.scripts, "SCRIPT", "Run this in the lab first, as root",
         Path::local},
        Flag{"--lab-image", &options.image, "FILE",
             "Boot the lab from this cloud image, qcow2 or raw", Path::local}
            .with(&Flag::excludes, "--lab-suite"),
    };
}

std::vector<LabSystem> lab_systems(const LabOptions& options, const Plan& plan) {
    LabSystem system{.software = software_of(options)};
    // A user's own image has its own engines.
    for (std::size_t left = options.image.empty() ? plan.engines.size() : 0; left > 0; --left) {
        add_needs_of(plan.engines[left - 1].engine, system.software);
    }
    if (!options.image.empty()) {
        examine_own_image(options.image);
        system.image = fs::canonical(options.image);
    }
    std::vector<LabSystem> systems;
    for (const std::string& suite : options.suites) {
        if (!has(lab_suites, suite)) {
            throw InputError("--lab-suite: the lab has no suite '" + suite + "'; choose from " +
                             join(lab_suites, ", ") + ", or give --lab-image");
        }
        if (std::ranges::count(systems, suite, &LabSystem::suite) == 0) {
            systems.emplace_back(system).suite = suite;
        }
    }
    return systems.empty() ? std::vector{system} : systems;
}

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
