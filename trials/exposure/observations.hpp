#pragma once

#include "layers/comparison.hpp"
#include "results/exposure.hpp"

#include <map>
#include <set>

namespace stackrig {

/// An answer, with what results must not hold.
struct Observation : ProbeAnswer {
    /// The number of the call that failed, if one did.
    std::optional<int> syscall = {};
    /// A digest of a host identifier, or the set of socket families that are refused.
    std::optional<std::uint64_t> digest = {};

    /// The name of `syscall`, or nothing.
    [[nodiscard]] std::string failed_call() const;
    /// Whether a call that only prepares the probed one has failed.
    [[nodiscard]] bool was_cut_short() const;
};

/// By the name of the probe. That of a path is as in "writable:/srv".
using Observations = std::map<std::string, Observation>;

/// Unknown if there is none.
Observation observation_of(const Observations& all, const std::string& probe);

/// Takes the probe's lines out of all that a sandbox has printed. `paths` are those that it was
/// given.
Observations parse_observations(std::string_view output, const Strings& paths);

/// What a process can do whose threads gave these: a thread that is taken over commands the others.
Observations most_open(const std::vector<Observations>& threads);

/// A VMM's filters refuse the calls with which the probe finds and opens files, and may allow
/// others that do the same. They cannot see a path, and can open nothing. So this settles such
/// answers from those of a stand-in that has no filters, and from the calls that the thread may
/// make.
void complete_behind_filters(Observations& filtered, const Observations& unfiltered,
                             const RefusedCalls& refused);

/// Leaves an identifier open only if its value is the host's, in any of `hosts`, and drops its
/// digest. One that changes by the moment is the host's if the kernel is.
void hold_against_host(Observations& seen, const std::vector<Observations>& hosts,
                       bool on_hosts_kernel);

/// One launch of an engine for the probe.
struct ProbeRun {
    std::map<Side, Observations> sides;
    /// Why a side has no answers.
    Strings gaps = {};
    /// The paths that were looked at.
    Strings paths = {};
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

/// Whether the answer is that of a protection, which would be lost if it opened.
bool is_held(const std::string& probe, const Observation& seen);

/// Whether any stand-in of the program has the protection.
bool program_holds(const ProbeRun& run, const std::string& program, const std::string& probe);

/// The protections that are open in `after`, and were not in `before`.
Differences opened_between(const ProbeRun& before, const ProbeRun& after);

} // namespace stackrig
