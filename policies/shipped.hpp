#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

namespace stackrig {

/// A file that the user named, or one that is compiled in.
struct Source {
    /// For messages. Files that it names are relative to this.
    fs::path file;
    std::string text;
};

/// The names of the TOML files that are compiled in from `folder`/shipped.
Strings shipped_names(const std::string& folder);

/// Whether NAME|FILE means a file: it holds a slash or a dot, as no shipped name does.
bool names_a_file(std::string_view name);

/// Finds NAME|FILE. `kind` is the word for it in an error.
Source find_source(const std::string& folder, const std::string& kind, const std::string& name);

} // namespace stackrig
