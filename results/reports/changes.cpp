#include "results/reports/changes.hpp"

#include "results/changes.hpp"
#include "results/reports/listing.hpp"
#include "results/reports/phrases.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

std::string changes_view(const Results& before, const Results& after) {
    const std::vector<Change> changes = changes_between(before, after);
    std::vector<Section> sections;
    for (const Change& change : changes) {
        const std::string title = row_name(after, change.engine) + " under " + change.layer;
        if (sections.empty() || sections.back().title != title) {
            sections.push_back({title, {}});
        }
        sections.back().rows.push_back({change.worse ? "worse" : "changed", "", change.text});
    }
    Section around{"Around the cells", {}};
    for (const std::string& line : circumstances_between(before, after)) {
        around.rows.push_back({"changed", "", line});
    }
    if (!around.rows.empty()) {
        sections.push_back(around);
    }
    const auto worse = std::ranges::count(changes, true, &Change::worse);
    sections.push_back({changes.empty()
                            ? "No cell has changed."
                            : fmt::format("Changes: {}. For the worse: {}.", changes.size(), worse),
                        {}});
    return listing(sections);
}

} // namespace stackrig
