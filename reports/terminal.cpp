#include "reports/terminal.hpp"

#include "reports/answers.hpp"
#include "reports/inferences.hpp"
#include "reports/listing.hpp"
#include "reports/phrases.hpp"
#include "reports/stacks.hpp"
#include "results/grading.hpp"

#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <utility>

namespace stackrig {
namespace {

constexpr std::size_t layer_width = 12;

std::string painted(const std::string& text, Protection protection) {
    // In the order of Protection.
    const std::array codes{32, 33, 31, 2};
    return fmt::format("\033[{}m{}\033[0m", codes.at(static_cast<std::size_t>(protection)), text);
}

/// A line for each route. `reasons` are those that the reader has seen for this engine.
Strings story_of(const Cell& cell, Strings& reasons) {
    Strings routes;
    std::map<std::string, Strings> told;
    for (const Trial& trial : cell.trials) {
        add_once(routes, route_text(trial));
        const bool undecided =
            trial.outcome == Outcome::skipped || trial.outcome == Outcome::inconclusive;
        // One reason often holds for many trials, and is told once.
        told[route_text(trial)].push_back(
            undecided && has(reasons, trial.detail)
                ? fmt::format("{} {} (as above)", trial.policy, word_for(trial.outcome))
                : trial_text(trial));
        add_once(reasons, trial.detail);
    }
    Strings lines;
    if (cell.label == Label::pass || !cell.notes.empty()) {
        lines.push_back((cell.label == Label::pass ? "applied in " + applied_text(cell)
                                                   : join(cell.notes, "; ")));
    }
    for (const std::string& route : routes) {
        lines.push_back(route + ": " + join(told[route], ", "));
    }
    if (cell.label == Label::inconclusive && !is_beyond_launch(cell) &&
        !has(reasons, cell.reason)) {
        lines.push_back(cell.reason);
    }
    return lines;
}

/// The two answers, and below them what they rest on.
std::string cell_lines(const Cell& cell, std::size_t width, Strings& reasons, ViewStyle style) {
    const PlainAnswer answer = plain_answer(cell);
    const std::string name = "  " + fitted(cell.layer.name(), layer_width) + "  ";
    Strings details = style.verbose ? story_of(cell, reasons) : Strings{};
    std::string how = answer.how;
    if (const std::string detail = answer_detail(cell); !style.verbose && !detail.empty()) {
        const std::string& reason = cell.reason.empty() ? detail : cell.reason;
        const bool is_open = answer.own == PlainAnswer::Own::inconclusive;
        if (is_open && has(reasons, reason)) {
            how += ", as above";
        } else {
            how = !how.empty() && detail.starts_with(how) ? detail : how + "; " + detail;
        }
        reasons.push_back(reason);
    }
    std::string text = wrapped(name + fitted(answer.by_default, width) + "  ", how);
    if (style.colour) {
        text.replace(name.size(), answer.by_default.size(),
                     painted(answer.by_default, answer.protection));
    }
    for (const std::string& line : details) {
        text += wrapped(std::string(name.size() + 2, ' '), line);
    }
    return text;
}

std::string engine_lines(const Results& results, const std::string& engine, ViewStyle style) {
    const std::string heading = "by default";
    std::vector<const Cell*> cells;
    std::size_t width = heading.size();
    for (const Cell& cell : results.cells) {
        if (cell.engine == engine && !is_unmeasured(cell)) {
            cells.push_back(&cell);
            width = std::max(width, plain_answer(cell).by_default.size());
        }
    }
    if (cells.empty()) {
        return {};
    }
    const std::string name = row_name(results, engine);
    const bool fits = name.size() <= layer_width + 2;
    std::string text = (fits ? "" : wrapped("", name)) + fitted(fits ? name : "", layer_width + 4) +
                       fitted(heading, width) + "  your own\n";
    Strings reasons;
    for (const Cell* cell : cells) {
        text += cell_lines(*cell, width, reasons, style);
    }
    return text + "\n";
}

} // namespace

std::string matrix_view(const Results& results, ViewStyle style) {
    std::string text = results.cells.empty()
                           ? ""
                           : wrapped("", summary_text(results)) +
                                 wrapped("Next: ", next_step_text(results)) + "\n";
    for (const std::string& engine : distinct(results, &Cell::engine)) {
        text += engine_lines(results, engine, style);
    }
    if (!style.verbose && !std::ranges::all_of(results.cells, is_unmeasured)) {
        text +=
            wrapped("", "`stackrig list` describes the policies. For the exact flag or setting of "
                        "a cell, add --json FILE and run `stackrig explain FILE ENGINE LAYER`.") +
            "\n";
    }
    text += claims_view(results) + stacks_view(results);
    for (const std::string& note : unmeasured_notes(results)) {
        text += wrapped("Not measured: ", note);
    }
    for (const std::string& note : engine_only_notes(results)) {
        text += wrapped("", note);
    }
    for (const HostRecord& host : results.hosts) {
        Strings layers;
        for (const Cell& cell : results.cells) {
            if (cell.host == host.name) {
                add_once(layers, cell.layer.name());
            }
        }
        const std::string what = results.hosts.size() == 1 ? "" : join(layers, ", ") + " ";
        text += wrapped("Measured ", what + "on " + host_text(host));
    }
    return text;
}

std::string posture_view(const Results& results) {
    Section section{results.cells.at(0).engine + ": is each layer applied?", {}};
    for (const Cell& cell : results.cells) {
        if (cell.layer != LayerId::settings) {
            section.rows.push_back({cell.layer.name(), word_for(cell.applied), applied_text(cell)});
        }
    }
    return listing({section});
}

} // namespace stackrig
