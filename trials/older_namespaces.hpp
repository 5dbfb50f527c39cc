#pragma once

#include "trials/attempt.hpp"

namespace stackrig {

/// The namespaces that were there before a launch. One that joins such a namespace shares it with
/// whatever else does.
class OlderNamespaces {
public:
    OlderNamespaces();

    /// Gives each thread a fact for each kind of namespace in which it has left the host's.
    void note_in(Reading& reading);

private:
    void find_held(const Reading& reading);

    std::chrono::system_clock::time_point began_ = std::chrono::system_clock::now();
    /// The mounts that held one then. A namespace that has gone leaves its number to a new one.
    std::set<std::pair<std::string, std::string>> mounted_;
    std::optional<std::set<std::string>> held_;
};

} // namespace stackrig
