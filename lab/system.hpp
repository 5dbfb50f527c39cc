#pragma once

#include "host/files.hpp"
#include "host/text.hpp"
#include <map>

#include <array>

namespace stackrig {

/// The releases of Debian that the lab can build.
inline constexpr std::array lab_suites{"bookworm", "trixie", "sid"};
inline constexpr const char* default_suite = "trixie";

struct SetupScript {
    fs::path file;
    std::string text;
    /// Whether it comes from an engine file, and not from --lab-setup.
    bool of_engine = false;
};

/// What the user adds to the lab. The packages go in first, and then the scripts run in turn.
struct Software {
    Strings package_names;
    std::vector<fs::path> package_files;
    std::vector<SetupScript> scripts;
    /// These go into /usr/local/bin, by their names: from a file, or from a package of conda-forge.
    std::map<std::string, fs::path> programs;
    std::map<std::string, std::string> conda_programs;
    /// Their programs are linked into /usr/local/bin.
    Strings npm_packages;

    [[nodiscard]] bool has_packages() const {
        return !package_names.empty() || !package_files.empty();
    }
    [[nodiscard]] bool empty() const {
        return !has_packages() && scripts.empty() && programs.empty() && conda_programs.empty() &&
               npm_packages.empty();
    }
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
