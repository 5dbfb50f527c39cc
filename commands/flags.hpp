#pragma once

#include "host/text.hpp"

#include <variant>

namespace stackrig {

/// How far a flag goes. Each reaches as far as those before it.
enum class Reach {
    this_host,
    /// It is passed to the rig on another host.
    other_hosts,
    /// It says what is measured, so results record it and it is part of the checkpoint's name.
    results,
};

/// Where a flag's value holds a path.
enum class Path {
    none,
    /// It names a file on this host, and may not be empty.
    local,
    /// These two may be paths, which are other ones on another host.
    whole,
    after_name,
};

/// One flag of a subcommand. The parser, the help and the words for another host all come from it.
struct Flag {
    /// The variable that holds its value. A bool takes none, and a list may be given many times.
    using Target = std::variant<bool*, int*, double*, std::string*, Strings*>;

    struct Range {
        double least;
        double most;
    };

    /// "--flag", "NAME" for a positional argument, or `command_flag`.
    std::string name;
    Target target;
    std::string value_name = {};
    /// If empty, the flag is the rig's own, and hidden.
    std::string help = {};
    Path path = Path::none;
    Reach reach = Reach::this_host;
    std::optional<Range> range = {};
    bool required = false;
    /// The names of other flags.
    std::string needs = {};
    std::string excludes = {};
    /// Whether to spell it out. If unset, it is spelt unless it has its default value.
    std::optional<bool> spelt = {};

    /// A copy in which one of the last few members has another value.
    template <typename Member>
    [[nodiscard]] Flag with(Member Flag::* member, std::type_identity_t<Member> value) const {
        Flag changed = *this;
        changed.*member = std::move(value);
        return changed;
    }
};

using FlagTable = std::vector<Flag>;

/// The name of the flag that takes all the words after it: the user's own command.
inline constexpr const char* command_flag = "--";

/// Gives the path that a file has on another host.
using PathMap = std::function<std::string(const std::string&)>;

/// The words for those of `flags` that reach as far as `reach`, in the table's order. `defaults` is
/// the same table, with nothing given.
Strings spell_flags(const FlagTable& flags, const FlagTable& defaults, Reach reach,
                    const PathMap& there = {});

} // namespace stackrig
