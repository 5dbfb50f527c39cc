#pragma once

#include "engines/engine.hpp"
#include "host/command.hpp"
#include "host/error.hpp"

namespace stackrig {

/// A program or file that the operator gives an engine.
struct Binary {
    std::string name;
    fs::path path;

    /// As --binary takes it.
    [[nodiscard]] std::string text() const { return name + "=" + path.string(); }
    bool operator==(const Binary&) const = default;
};

/// Hands the engines the programs and files that the operator gives: each as NAME=PATH, as a path
/// that ends in NAME, or as a folder that holds NAME or NAME.*. Returns those that are used.
/// Throws InputError.
std::vector<Binary> assign_binaries(std::vector<Engine>& engines, const Strings& binaries);

/// Where a program or file that is needed lies on this host.
std::optional<fs::path> path_of(const Need& need);

/// The placeholders of an engine's programs and files.
Values supplied_values(const Engine& engine);

/// `values`, with the engine's programs and files and the values of its set-up.
Values engine_values(const Engine& engine, Values values);

/// Puts the path that the operator gave for a program wherever a word of the engine's commands is
/// its name. Throws InputError if the engine might still run another copy.
void use_given_program(Engine& engine, const Need& need);

/// Makes `directory`, through which the engine's scripts find the given programs by name. It does
/// nothing for an engine that was given none.
void link_given_programs(Engine& engine, const fs::path& directory);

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
