#pragma once

#include "evidence/evidence.hpp"

#include <map>
#include <set>

namespace stackrig {

/// The refusals of some launches, to tell whether another is one of them again.
class KnownRefusals {
public:
    explicit KnownRefusals(const std::vector<std::vector<Refusal>>& launches);

    [[nodiscard]] bool have(const Refusal& refusal) const;

private:
    /// A name in a path, and how deep it lies.
    using Name = std::pair<std::size_t, std::string>;

    struct Known {
        Refusal refusal;
        Strings names;
    };

    /// Those of one program and call.
    struct Group {
        std::multimap<std::string, Known> by_path;
        /// The launches that had each name.
        std::map<Name, std::set<std::size_t>> launches;
    };

    [[nodiscard]] bool may_stand_for(const Known& old, const Known& now, const Group& group) const;

    std::map<std::pair<std::string, std::string>, Group> groups_;
    std::size_t launches_;
};

} // namespace stackrig
