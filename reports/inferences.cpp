#include "reports/inferences.hpp"

#include "reports/listing.hpp"
#include "reports/phrases.hpp"

#include <fmt/format.h>

namespace stackrig {

ComparisonText::ComparisonText(const Comparison& comparison)
    : claimed("[" + word_for(comparison.claim->label) + "]"),
      standing(word_for(comparison.standing)) {
    const Cell* cell = comparison.cell;
    if (comparison.standing == Standing::unmeasured) {
        measured = "-";
        standing += ": " + (cell == nullptr ? "no one cell answers it" : cell->reason);
        return;
    }
    measured = label_text(*cell);
    standing += comparison.by_definition ? " (definition)" : "";
    standing += comparison.by_version ? " (other version)" : "";
    if (const Trial* trial = comparison.theirs) {
        theirs = fmt::format("{}: {} on {}", word_for(trial->outcome), trial->policy, trial->route);
    } else {
        theirs = comparison.claim->route.empty() ? "the rig has no such route" : "not tried";
    }
    const Trial* works = comparison.ours;
    ours = works == nullptr ? "none seen to work"
                            : fmt::format("works: {} on {}", works->policy, works->route);
}

std::string qualification_text(const Qualification& qualification) {
    const auto& count = qualification.out_of_reach;
    return fmt::format("claimed: {} not-exposed, {}; measured: {}", qualification.claimed,
                       grade_for(qualification.claimed),
                       count ? fmt::format("{} out of reach, {}", *count, grade_for(*count))
                             : "no count until every cell is measured on the whole product");
}

Strings claim_notes(const std::vector<Comparison>& comparisons) {
    Strings notes;
    for (const Comparison& each : comparisons) {
        add_once(notes, "Claims in [ ] are inferred by " + each.claim->source + ".");
    }
    for (const Comparison& each : comparisons) {
        const Inference& claim = *each.claim;
        if (each.by_definition) {
            add_once(notes, fmt::format("Definition, {} {}: {}.", claim.engine,
                                        name_of(claim.layer), claim.definition));
        }
        if (each.by_version) {
            add_once(notes, fmt::format("Other version, {}: the claims are about {}, which may be "
                                        "why they differ.",
                                        claim.engine, claim.version));
        }
    }
    return notes;
}

std::string claims_view(const Results& results) {
    const std::vector<Comparison> comparisons = compare_claims(results);
    Strings engines;
    for (const Inference& claim : results.claims) {
        add_once(engines, claim.engine);
    }
    std::vector<Section> sections;
    for (const std::string& engine : engines) {
        Section& section = sections.emplace_back(Section{
            row_name(results, engine) + "; " + qualification_text(qualify(comparisons, engine)),
            {}});
        for (const Comparison& each : comparisons) {
            if (each.claim->engine != engine) {
                continue;
            }
            const ComparisonText text(each);
            section.rows.push_back({name_of(each.claim->layer), text.claimed, text.standing});
            if (each.standing != Standing::unmeasured) {
                section.rows.push_back(
                    {"", text.measured, fmt::format("theirs {}; ours {}", text.theirs, text.ours)});
            }
        }
    }
    std::string text = listing(sections);
    for (const std::string& note : claim_notes(comparisons)) {
        text += wrapped("", note);
    }
    return text.empty() ? text : text + "\n";
}

} // namespace stackrig
