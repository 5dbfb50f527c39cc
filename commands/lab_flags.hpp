#pragma once

#include "commands/flags.hpp"
#include "lab/system.hpp"

namespace stackrig {

/// The flags that say what the lab runs. Each of them implies --lab.
struct LabOptions {
    Strings suites;
    Strings packages;
    Strings scripts;
    std::string image;

    [[nodiscard]] bool any() const {
        return !suites.empty() || !packages.empty() || !scripts.empty() || !image.empty();
    }
};

FlagTable lab_flags(LabOptions& options);

/// One for each suite. Throws InputError.
std::vector<LabSystem> lab_systems(const LabOptions& options);

/// For a subcommand that cannot take several.
LabSystem one_lab_system(const LabOptions& options, const std::string& subcommand);

} // namespace stackrig
