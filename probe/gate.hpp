#pragma once

namespace probe {

// Waits until the FIFO that `words` start with is opened, and then becomes the command that
// follows. A job may be over too soon for the rig to read it.
[[noreturn]] void wait_at_gate(const char* const* words);

} // namespace probe
