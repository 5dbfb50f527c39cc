#pragma once

#include "evidence/words.hpp"
#include "probe/catalog.hpp"

#include <map>

namespace stackrig {

using Answer = probe::Answer;
using ProbeKind = probe::Kind;

/// Whose reach a probe shows: the workload's, or that of the engine's process on the host.
enum class Side { sandbox, engine };

STACKRIG_WORDS(Side, "sandbox engine")
STACKRIG_WORDS(Answer, join(probe::answer_names, " "))
STACKRIG_WORDS(ProbeKind, join(probe::kind_names, " "))
STACKRIG_WORDS(probe::Cause, join(probe::cause_names, " "))

/// What came of one probe.
struct ProbeAnswer {
    Answer answer = Answer::unknown;
    probe::Cause cause = probe::Cause::plumbing;
    int error = 0;

    /// Whether the host may well have the thing, and it cannot be seen from here.
    [[nodiscard]] bool is_hidden() const;
};

struct Observation : ProbeAnswer {
    /// The number of the call that failed, if one did.
    std::optional<int> syscall = {};
    /// A digest of a host identifier, or the set of socket families that are refused. It is dropped
    /// from an identifier before that is recorded.
    std::optional<std::uint64_t> digest = {};

    /// Whether a call that only prepares the probed one has failed.
    [[nodiscard]] bool was_cut_short() const;
};

/// By the name of the probe. That of a path is as in "writable:/srv".
using Observations = std::map<std::string, Observation>;

/// Unknown if there is none.
Observation observation_of(const Observations& all, const std::string& probe);

/// What a process can do whose threads gave these: a thread that is taken over commands the others.
Observations most_open(const std::vector<Observations>& threads);

/// One launch of an engine for the probe.
struct ProbeRun {
    std::map<Side, Observations> sides;
    /// Why a side has no answers.
    Strings gaps = {};
    /// The paths that were looked at.
    Strings paths = {};
    /// How its launches failed, where that was not the probe's doing.
    Strings failures = {};
    /// In a container: the probes that its stand-in answered otherwise than the probe inside.
    std::set<std::string> beyond_stand_in = {};
    /// Whether the two sides are one process.
    bool of_container = false;
    /// What the stand-ins of each program answered, if it has mounts of its own. A side has only
    /// the most open answer, in which a launcher that is not confined hides what such a program
    /// loses.
    std::map<std::string, std::vector<Observations>> programs = {};

    [[nodiscard]] Observation of(Side side, const std::string& probe) const;
};

/// Null for a probe of a later release.
const probe::Description* description_of(const std::string& probe);

/// Whether an engine loses a protection if the probe opens: a primitive, a reach into the host, or
/// an identifier whose value can be held against the host's.
bool is_protection(const std::string& probe);

/// Whether going from one answer to the other is such a loss.
bool has_opened(const std::string& probe, const ProbeAnswer& before, const ProbeAnswer& after);

} // namespace stackrig
