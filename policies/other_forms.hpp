#pragma once

#include "policies/document.hpp"
#include "policies/shipped.hpp"

namespace stackrig {

// Each throws an InputError that names the form, if a file has one that the rig does not read.
// Taken for the nearest form that it does read, the file would get advice that spoils it.

void refuse_other_form(const Source& source);
/// For JSON that is no seccomp profile. It returns only for a daemon.json.
void refuse_other_json(const Node& root, const fs::path& file);

} // namespace stackrig
