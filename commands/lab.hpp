#pragma once

#include "commands/flags.hpp"
#include "lab/system.hpp"
#include "matrices/plan.hpp"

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

/// One for each suite, with what the plan's engines need in the lab. Throws InputError.
std::vector<LabSystem> lab_systems(const LabOptions& options, const Plan& plan = {});

} // namespace stackrig
