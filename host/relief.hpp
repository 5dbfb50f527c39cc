#pragma once

#include "host/journal.hpp"

#include <map>
#include <set>

namespace stackrig {

/// What the rig has put on a running service that the kernel lets it take off again: its own
/// AppArmor profiles, its own SELinux domains and its limit on tasks. The journal says what is the
/// rig's. A filter, a dropped capability and a mount stay for as long as the process does.
class Relief {
public:
    /// It only looks.
    Relief(const Journal& journal, const std::string& unit);

    /// What `lift` does, in words. Empty if there is nothing to lift.
    [[nodiscard]] const Strings& actions() const { return actions_; }
    void lift();
    /// For the trials to come. If it is never called, the journal still takes all of it away.
    void put_back();

private:
    void note_labels(const Process& process, const std::vector<undo::Step>& steps);

    const Journal& journal_;
    Strings actions_;
    Strings profiles_;
    std::set<std::string> profile_sources_;
    /// Each with the directory of its module.
    std::map<std::string, fs::path> domains_;
    std::vector<Journal::Entry> permissive_modules_;
    std::optional<fs::path> pids_max_;
};

} // namespace stackrig
