#pragma once

#include "runners/placement.hpp"

namespace stackrig {

/// A file that a route needs, and what it must hold.
struct FileContent {
    fs::path path;
    std::string content;
    /// What is new in it. The content is never shown: a daemon's config may hold passwords.
    std::string summary = {};
};

/// What flag routes add to a launch.
struct Options {
    Strings prefix;
    Strings flags;
    std::vector<FileContent> files;
};

/// Profiles are to be written in `folder`.
Options options_for(const Stack& stack, const fs::path& folder);

struct Bundle {
    /// The engine's own default config.json.
    std::string spec;
    fs::path rootfs;
    Strings arguments;
};

/// The rules alone, as fields to merge into a config.json.
std::string oci_fields(const std::vector<Rule>& rules);

/// The bundle's config.json, with the rules in its fields. Throws Error if the spec is no JSON.
std::string oci_config(const Bundle& bundle, const std::vector<Rule>& rules);

} // namespace stackrig
