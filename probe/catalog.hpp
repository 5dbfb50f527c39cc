// The table of probes without their code, for the rig. It compiles on any architecture.
#pragma once

#include "probe/protocol.hpp"

namespace probe {

struct Description {
    Kind kind;
    const char* name;
    Stability stability;
    const char* why; // Why an attacker wants a primitive. It is empty for the other kinds.
};

inline constexpr auto catalog = std::to_array<Description>({
#define STACKRIG_PROBE(kind, name, stability, why, ...)                                            \
    {Kind::kind, name, Stability::stability, why},
#include "probe/table.inc"
#undef STACKRIG_PROBE
});

} // namespace probe
