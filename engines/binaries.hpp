#pragma once

#include "engines/engine.hpp"

namespace stackrig {

/// Hands the engines the programs and files that the operator gives: each as NAME=PATH, as a path
/// that ends in NAME, or as a folder that holds NAME or NAME.*. Returns those that are used, as
/// NAME=PATH. Throws InputError.
Strings assign_binaries(std::vector<Engine>& engines, const Strings& binaries);

/// Where a program or file that is needed lies on this host.
std::optional<fs::path> path_of(const Need& need);

/// The placeholders of an engine's programs and files.
Values supplied_values(const Engine& engine);

/// `values`, with the engine's programs and files and the values of its set-up.
Values engine_values(const Engine& engine, Values values);

/// The values of an engine's secrets, for one sandbox.
class Secrets {
public:
    explicit Secrets(const Engine& engine);

    [[nodiscard]] const Values& values() const { return values_; }
    /// As NAME=VALUE.
    [[nodiscard]] const Strings& environment() const { return environment_; }
    /// Those that the operator has set, likewise.
    [[nodiscard]] const Strings& given() const { return given_; }
    /// Puts each secret's placeholder in its place.
    [[nodiscard]] std::string hidden_in(std::string text) const;

private:
    Values values_;
    Strings environment_;
    Strings given_;
};

} // namespace stackrig
