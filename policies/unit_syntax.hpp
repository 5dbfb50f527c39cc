#pragma once

#include "policies/document.hpp"

namespace stackrig {

/// One KEY=VALUE of a unit file, with its continued lines joined.
struct Assignment {
    std::string section;
    std::string key;
    std::string value;
    /// FILE:LINE
    std::string place;

    [[noreturn]] void fail(const std::string& message) const;
    /// Nothing unless the value is one of systemd's words for yes or no.
    [[nodiscard]] std::optional<bool> flag() const;
    /// Whether the value is a list that starts with ~.
    [[nodiscard]] bool inverts() const { return value.starts_with('~'); }
    /// The words of such a list.
    [[nodiscard]] Strings words() const;
};

/// As systemd.syntax(7) has it, but a line that systemd would skip is an InputError. The file may
/// have `more_sections` beside systemd's.
std::vector<Assignment> parse_unit_syntax(const Source& source, const Strings& more_sections = {});

/// The section that holds a unit's own settings, such as "Scope". It is empty for the kinds of unit
/// that no process is in.
std::string section_of_unit(std::string_view name);

} // namespace stackrig
