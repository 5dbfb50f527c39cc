#pragma once

#include "engines/engine.hpp"
#include "policies/document.hpp"

namespace stackrig {

/// The placeholders that are the same for all of a run's commands.
inline const Strings run_placeholders{"run-id", "engine-args"};

/// The placeholders that the rig fills for every sandbox.
inline const Strings sandbox_placeholders{"id",  "dir",    "rootfs",   "image",
                                          "tap", "kernel", "initramfs"};

/// Fails unless `text` holds only these placeholders.
void check_placeholders(const Node& node, const std::string& text, const Strings& placeholders);

/// Empty if the table lacks the key.
Template read_template(const Node& table, std::string_view key, const Strings& placeholders);

/// Reads an engine file's [commands]. Those that belong to no one sandbox may use only `constants`.
void read_commands(const Node& table, const Strings& placeholders, const Strings& constants,
                   Engine& engine);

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
