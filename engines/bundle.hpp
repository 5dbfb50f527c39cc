#pragma once

#include "host/fd.hpp"
#include "host/text.hpp"

namespace stackrig {

/// The name of a bundle's configuration, in the sandbox's folder.
inline const std::string bundle_config_name = "config.json";

struct Bundle {
    /// The engine's own default config.json.
    std::string spec;
    fs::path rootfs;
    Strings arguments;
};

/// The config.json that runs the arguments in the root. Throws Error if the spec is no JSON.
std::string oci_config(const Bundle& bundle);

} // namespace stackrig
