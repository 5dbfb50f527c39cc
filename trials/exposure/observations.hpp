#pragma once

#include "evidence/probe_answers.hpp"

namespace stackrig {

/// The name of the call that failed, or nothing.
std::string failed_call(const Observation& seen);

/// Takes the probe's lines out of all that a sandbox has printed. `paths` are those that it was
/// given.
Observations parse_observations(std::string_view output, const Strings& paths);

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

} // namespace stackrig
