#pragma once

#include "runners/option.hpp"

namespace stackrig {

/// What a stack's host-wide routes would do to the host. Working it out changes nothing.
struct HostChange {
    std::vector<FileContent> files;
    /// Folders that a daemon will make for itself.
    std::vector<fs::path> new_folders;
    /// A command that must pass, once the files are written, before anything restarts.
    Strings validate;
    bool reloads_units = false;
    Strings restarts;
    /// Why it must not be tried.
    std::optional<std::string> refusal;
};

/// Profiles go in `folder`. Throws InputError if a file is not one to be edited.
HostChange host_change_for(const Stack& stack, const fs::path& folder);

} // namespace stackrig
