#pragma once

#include "host/fd.hpp"
#include "host/text.hpp"

namespace stackrig {

struct Mount {
    /// The folder of the file system that shows at `point`.
    fs::path root;
    fs::path point;
    std::string type;
    Strings options;
    /// MAJOR:MINOR, which all mounts of one file system share.
    std::string device = {};
    bool read_only = false;
};

std::vector<Mount> parse_mountinfo(std::string_view text);
std::vector<Mount> current_mounts();

/// Removes a folder. What is mounted beneath it is unmounted first, and never emptied.
void remove_tree(const fs::path& path);

} // namespace stackrig
