#include "matrices/views/markdown.hpp"

#include "matrices/views/claims.hpp"
#include "matrices/views/phrases.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// On one line, with no letter left that Markdown or HTML would read as markup.
std::string as_text(std::string_view text) {
    std::string escaped;
    for (const char letter : join(split(printable(text)), " ")) {
        escaped += contains("\\`*_[]<>|&~$#!", {&letter, 1}) ? "\\" : "";
        escaped += letter;
    }
    return escaped;
}

std::string table(const std::vector<Strings>& rows) {
    std::string text;
    for (const Strings& row : rows) {
        const bool heading = text.empty();
        for (const std::string& value : row) {
            text += "| " + as_text(value) + " ";
        }
        text += "|\n";
        if (heading) {
            text += "|" + join(Strings(row.size(), "---"), "|") + "|\n";
        }
    }
    return text + "\n";
}

std::string bullets(const Strings& items) {
    std::string text;
    for (const std::string& item : items) {
        text += "- " + as_text(item) + "\n";
    }
    return text.empty() ? text : text + "\n";
}

std::string matrix_part(const Results& results) {
    const Strings layers = distinct(results, &Cell::layer);
    std::vector<Strings> rows{{"engine"}};
    append(rows[0], layers);
    for (const std::string& engine : distinct(results, &Cell::engine)) {
        Strings& row = rows.emplace_back(Strings{row_name(results, engine)});
        for (const std::string& layer : layers) {
            const Cell* cell = cell_at(results, engine, layer);
            row.push_back(cell == nullptr ? "" : cell_text(*cell));
        }
    }
    Strings notes;
    for (const auto& [sign, meaning] : legend_for(results)) {
        notes.push_back(fmt::format("{}: {}", sign, meaning));
    }
    append(notes, engine_only_notes(results));
    return "## The matrix\n\n" + table(rows) + bullets(notes);
}

std::string claims_part(const Results& results) {
    const std::vector<Comparison> comparisons = compare_claims(results);
    std::vector<Strings> rows{
        {"product", "layer", "claim", "measured", "standing", "their route and policy", "ours"}};
    Strings grades;
    for (const Comparison& each : comparisons) {
        const ComparisonText text(each);
        const std::string name = row_name(results, each.claim->engine);
        rows.push_back({name, each.claim->layer, text.claimed, text.measured, text.standing,
                        text.theirs, text.ours});
        add_once(grades,
                 name + ", " + qualification_text(qualify(comparisons, each.claim->engine)));
    }
    return "## Claims and measurements\n\n" + table(rows) + bullets(claim_notes(comparisons)) +
           "## Qualification\n\n" + bullets(grades);
}

/// What each route did with each policy.
std::string trials_part(const Results& results) {
    std::vector<Strings> rows{{"engine", "layer", "trials"}};
    for (const Cell& cell : results.cells) {
        Strings trials;
        for (const Trial& trial : cell.trials) {
            trials.push_back(
                fmt::format("{}: {} {}", trial.route, trial.policy, word_for(trial.outcome)));
        }
        rows.push_back({row_name(results, cell.engine), cell.layer, join(trials, "; ")});
    }
    return "## Trials\n\n" + table(rows);
}

std::string hosts_part(const Results& results) {
    Strings hosts;
    std::vector<Strings> programs{{"file", "SHA-256"}};
    for (const HostRecord& host : results.hosts) {
        hosts.push_back(host_text(host));
        for (const EngineRecord& engine : host.engines) {
            for (const auto& [path, hash] : engine.programs) {
                add_once(programs, {path, hash});
            }
        }
    }
    return "## Measured on\n\n" + bullets(hosts) + table(programs);
}

} // namespace

std::string markdown_view(const Results& results) {
    return trim(matrix_part(results) +
                (results.claims.empty() ? trials_part(results) : claims_part(results)) +
                hosts_part(results)) +
           "\n";
}

} // namespace stackrig
