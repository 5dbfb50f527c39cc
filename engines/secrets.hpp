#pragma once

#include "engines/engine.hpp"

namespace stackrig {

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
