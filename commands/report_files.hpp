#pragma once

#include "commands/flags.hpp"
#include "results/results.hpp"

namespace stackrig {

/// The reports that a subcommand is asked to write.
struct ReportFiles {
    std::string html;
    std::string junit;
    std::string sarif;

    FlagTable flags();
    [[nodiscard]] bool any() const { return !(html + junit + sarif).empty(); }
    [[nodiscard]] bool takes_output() const { return has(Strings{html, junit, sarif}, "-"); }

    /// Throws InputError unless each can be written, and is none of `others`.
    void check(Strings others) const;
    /// One for each report, so that one which fails stops no other.
    [[nodiscard]] std::vector<std::function<void()>> writers(const Results& results) const;
};

} // namespace stackrig
