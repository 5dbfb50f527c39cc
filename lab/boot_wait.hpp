#pragma once

#include "lab/qemu.hpp"

namespace stackrig {

/// One try to log in to the guest.
using Knock = std::function<Finished()>;

/// These return once the guest lets us in. They throw Error, with its console's last lines, if it
/// will not.
void await_suite(Qemu& qemu, const Knock& knock);
void await_own_image(Qemu& qemu, const Knock& knock);

/// The last lines that have any text, indented, and without a terminal's escape sequences.
std::string last_console_lines(std::string_view console, std::size_t count = 15);

} // namespace stackrig
