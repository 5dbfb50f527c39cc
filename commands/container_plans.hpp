#pragma once

#include "commands/measuring.hpp"

namespace stackrig {

/// The form of the first --policy that describes what a container runs, if any does.
std::optional<Origin::Form> application_form_in(const Request& request);

/// Gives the request the engine that such a file is usually for, unless it names one.
void choose_usual_engine(Request& request);

/// Whether --engine-arg would change a launch, and not only tell a client where to go.
bool changes_launch(const Plan& plan);

/// The plan of the engine alone, with the request as it was given. It needs none of a file's tools.
Plan plan_without_reading(const MeasureOptions& options, const Invocation& invocation);

/// Adds to a plan what another host needs of the user's project: its files, the variables that it
/// uses, and the images that this host's engines have, which go into `folder`.
void pack_project(Plan& plan, const fs::path& folder);

} // namespace stackrig
