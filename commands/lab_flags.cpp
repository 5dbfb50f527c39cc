#include "commands/lab_flags.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "lab/image.hpp"
#include "policies/import.hpp"

#include <algorithm>
#include <cctype>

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

} // namespace stackrig
