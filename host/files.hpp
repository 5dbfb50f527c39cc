#pragma once

#include "host/fd.hpp"

#include <optional>
#include <vector>

namespace stackrig {

/// Nothing, with errno set, if the file cannot be read.
std::optional<std::string> read_file(const fs::path& path);

/// Reads a file that the user named. Throws InputError.
std::string read_input(const fs::path& path);

/// Reads a small file that an engine may have made, following no link and waiting on no pipe.
std::optional<std::string> read_untrusted(const fs::path& path);

/// Makes a new file, and refuses one that exists, since an engine may have planted a link there.
Fd create_file(const fs::path& path, std::string_view content, mode_t mode = 0644);

/// After a crash, `path` holds all of `content` or is as it was.
void write_durably(const fs::path& path, std::string_view content, mode_t mode = 0644);

/// Where write_durably keeps its work until it is whole.
fs::path draft_of(const fs::path& path);

/// Writes to a file of the kernel's. False, with errno set, if the kernel refuses.
bool write_setting(const fs::path& path, std::string_view value);

void sync_directory(const fs::path& path);

/// True for a dangling link too.
bool is_present(const fs::path& path);

/// In order of name. Empty if the directory cannot be read.
std::vector<fs::path> list_directory(const fs::path& path);

/// Searches PATH and the sbin folders, unless `name` holds a slash.
std::optional<fs::path> find_program(const std::string& name);

std::string environment_variable(const char* name);

} // namespace stackrig
