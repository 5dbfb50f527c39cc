#include "results/reports/terminal.hpp"

#include "results/reports/claims.hpp"
#include "results/reports/listing.hpp"
#include "results/reports/phrases.hpp"
#include "results/reports/stacks.hpp"
#include "results/verdict.hpp"

#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <utility>

namespace stackrig {
namespace {

constexpr std::size_t layer_width = 12;

std::string painted(const Cell& cell, std::size_t cell_width, bool colour) {
    std::string text = fitted(cell_text(cell), cell_width);
    if (!colour) {
        return text;
    }
    // In the order of Tone.
    const std::array codes{32, 31, 33, 2};
    return fmt::format("\033[{}m{}\033[0m", codes.at(static_cast<std::size_t>(tone_of(cell))),
                       text);
}

std::string without_trailing_blanks(const std::string& line) {
    return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

std::string grid(const Results& results, const Strings& engines, std::size_t cell_width,
                 bool colour) {
    std::string heading = fitted("", layer_width);
    for (const std::string& engine : engines) {
        heading += " " + fitted(row_name(results, engine), cell_width);
    }
    std::string text = without_trailing_blanks(heading);
    for (const CellLayer& layer : distinct(results, &Cell::layer)) {
        std::string line = fitted(layer.name(), layer_width);
        for (const std::string& engine : engines) {
            const Cell* cell = cell_at(results, engine, layer);
            line += " ";
            line += cell == nullptr ? fitted("", cell_width) : painted(*cell, cell_width, colour);
        }
        text += without_trailing_blanks(line);
    }
    return text + "\n";
}

bool all_skipped(const Cell& cell) {
    return cell.applied == Applied::unknown && (cell.was_skipped());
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

std::string stories(const Results& results) {
    std::string text;
    std::string engine;
    Strings reasons;
    for (const Cell& cell : results.cells) {
        if (all_skipped(cell)) {
            continue;
        }
        if (std::exchange(engine, cell.engine) != cell.engine) {
            reasons.clear();
            text += (text.empty() ? "" : "\n") + wrapped("", row_name(results, engine));
        }
        std::string name = cell.layer.name();
        for (const std::string& line : story_of(cell, reasons)) {
            text += wrapped("  " + fitted(std::exchange(name, ""), layer_width) + "  ", line);
        }
    }
    return text.empty() ? text : text + "\n";
}

/// Cells that were skipped for one reason share a line.
std::string skips(const Results& results) {
    std::map<std::string, std::pair<Strings, Strings>> by_reason;
    for (const Cell& cell : results.cells) {
        if (all_skipped(cell)) {
            add_once(by_reason[cell.reason].first, cell.engine);
            add_once(by_reason[cell.reason].second, cell.layer.name());
        }
    }
    std::string text;
    for (const auto& [reason, cells] : by_reason) {
        const auto& [engines, layers] = cells;
        const bool whole = layers.size() == distinct(results, &Cell::layer).size();
        text += wrapped("Skipped ", join(whole ? engines : layers, ", ") + ": " + reason);
    }
    return text;
}

std::string legend_text(const Results& results) {
    std::string text;
    for (const auto& [sign, meaning] : legend_for(results)) {
        text += wrapped("  " + fitted(sign, layer_width + 4), meaning);
    }
    for (const std::string& note : engine_only_notes(results)) {
        text += wrapped("  ", note);
    }
    return text + "\n";
}

/// Names that differ only at their ends must not be cut.
std::size_t column_width(const Results& results) {
    constexpr std::size_t widest = 43;
    std::size_t width = 21;
    for (const std::string& engine : distinct(results, &Cell::engine)) {
        width = std::clamp(row_name(results, engine).size(), width, widest);
    }
    for (const Cell& cell : results.cells) {
        width = std::clamp(cell_text(cell).size(), width, widest);
    }
    return width;
}

} // namespace

std::string matrix_view(const Results& results, bool colour) {
    std::string text = stories(results) + claims_view(results) + stacks_view(results);
    const std::size_t width = column_width(results);
    const auto engines_across =
        static_cast<std::ptrdiff_t>((line_width - layer_width) / (width + 1));
    const Strings engines = distinct(results, &Cell::engine);
    for (auto first = engines.begin(); first != engines.end();) {
        const auto last = first + std::min(engines_across, engines.end() - first);
        text += grid(results, {first, last}, width, colour);
        first = last;
    }
    text += legend_text(results) + skips(results);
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
