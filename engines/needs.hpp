#pragma once

#include "engines/engine.hpp"
#include "host/command.hpp"
#include "host/error.hpp"

namespace stackrig {

/// Why the engine cannot run on this host, with the fix. It changes nothing, and does not ask
/// whether a service that is installed is also running.
Expected<> check_needs(const Engine& engine);

/// The programs that make up the engine, for the record.
std::vector<fs::path> programs_of(const Engine& engine);

/// The units that must run, and do not.
Strings stopped_services(const Engine& engine);

/// A command of an engine's. It gets the same small environment under every runner, since a
/// unit's environment is public, and `id` in it, so that what it leaves behind can be found.
/// A program that the operator gave is the one that it finds.
Command engine_command(const Engine& engine, Strings words, const std::string& id,
                       const fs::path& directory = "/");

/// The same for a command that belongs to no one sandbox, with its placeholders filled in.
Command run_command_of(const Engine& engine, const Template& words, const std::string& run_id,
                       Values more = {});

/// The engine, with the values that its needs keep and the run's ID.
Engine with_constants(Engine engine, const std::string& run_id);

} // namespace stackrig
