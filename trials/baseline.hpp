#pragma once

#include "host/expected.hpp"
#include "layers/pairing.hpp"
#include "trials/attempt.hpp"

namespace stackrig {

/// The same launch as a trial's, with no layer added.
struct Baseline {
    std::vector<Attempt> runs;
    /// What a canary has under that launch: the host's doing, not the engine's.
    Thread inherited;
    /// Whether a trial can stand on it.
    Expected<> sound;

    /// The engine's threads in any launch, and the helpers' that every launch had.
    [[nodiscard]] ThreadKinds typical_kinds() const;
    /// Fails a launch under `stack` in which a process was killed, or a daemon failed, as none did
    /// here.
    void judge_casualties(const Stack& stack, Attempt& attempt) const;
    /// How the threads of a launch under `stack` differ from those of every launch here.
    [[nodiscard]] ThreadComparison compare(const Stack& stack, const Attempt& attempt) const;
};

} // namespace stackrig
