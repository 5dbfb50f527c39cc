#pragma once

#include "engines/engine.hpp"
#include "host/error.hpp"
#include "host/journal.hpp"
#include "host/wait.hpp"

#include <map>

namespace stackrig {

/// Loads profiles and modules for the length of a run. It never replaces or unloads one that it
/// did not load.
class LsmLoader {
public:
    LsmLoader(Journal& journal, fs::path folder) : journal_(journal), folder_(std::move(folder)) {}

    /// Makes sure that the kernel knows the rule's label. Says why not, with the fix.
    Expected<> provide(const Rule& rule);
    /// Whether the label was there before the run, so that its text may not be the rule's.
    [[nodiscard]] bool was_preloaded(const Rule& rule) const;

    /// How long it took to load the last SELinux module.
    [[nodiscard]] Milliseconds relink_time() const { return relink_time_; }

private:
    void load(const AppArmorRule& rule);
    void load(const SELinuxRule& rule);

    Journal& journal_;
    fs::path folder_;
    std::map<std::string, Expected<>> answers_;
    std::set<std::string> loaded_;
    Milliseconds relink_time_{};
};

/// The domain that a launch needs under SELinux when no policy gives it one.
SELinuxRule base_domain();
bool needs_base_domain(const Engine& engine);

} // namespace stackrig
