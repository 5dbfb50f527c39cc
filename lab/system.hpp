#pragma once

#include "host/fd.hpp"
#include "host/text.hpp"

#include <array>

namespace stackrig {

/// The releases of Debian that the lab can build.
inline constexpr std::array lab_suites{"bookworm", "trixie", "sid"};
inline constexpr const char* default_suite = "trixie";

struct SetupScript {
    fs::path file;
    std::string text;
};

/// What the user adds to the lab. The packages go in first, and then the scripts run in turn.
struct Software {
    Strings package_names;
    std::vector<fs::path> package_files;
    std::vector<SetupScript> scripts;

    [[nodiscard]] bool has_packages() const {
        return !package_names.empty() || !package_files.empty();
    }
    [[nodiscard]] bool empty() const { return !has_packages() && scripts.empty(); }
};

/// The system that the lab runs.
struct LabSystem {
    std::string suite = default_suite;
    /// The user's own disk image, in the place of the suite.
    fs::path image = {};
    Software software = {};

    [[nodiscard]] bool is_own_image() const { return !image.empty(); }
    /// For messages.
    [[nodiscard]] std::string name() const { return is_own_image() ? image.string() : suite; }
};

} // namespace stackrig
