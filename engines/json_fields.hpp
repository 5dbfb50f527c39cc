#pragma once

#include "engines/route.hpp"
#include "host/files.hpp"
#include "host/text.hpp"

namespace stackrig {

/// What becomes of a list that the document has already.
enum class Lists { replace, extend };

/// The document with each POINTER=JSON set in turn. A null takes its field away. Throws Error.
std::string with_json_fields(const std::string& document, const Strings& fields,
                             Lists lists = Lists::replace);

/// The fields that the users' own files give for these placements. Those of the other settings come
/// first, since a layer's may add to them.
Strings users_fields(const Stack& placed);

/// POINTER=JSON for an --engine-arg such as spec.hostname=a, whose value is YAML. Throws
/// InputError.
std::string field_from_argument(const std::string& word);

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
