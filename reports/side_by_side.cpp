#include "reports/side_by_side.hpp"

#include "reports/answers.hpp"
#include "reports/listing.hpp"
#include "reports/phrases.hpp"
#include "reports/terminal.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Whether a layer is on, with no name, and then how each of its trials ended.
using Answers = std::vector<std::pair<std::string, std::string>>;

Answers answers_in(const Cell* cell) {
    if (cell == nullptr) {
        return {};
    }
    const PlainAnswer plain = plain_answer(*cell);
    Answers answers{{"", plain.by_default}};
    for (const Trial& trial : cell->trials) {
        answers.emplace_back(route_text(trial) + ": " + trial.policy, word_for(trial.outcome));
    }
    return answers;
}

/// None if the systems agree.
std::vector<Strings> differing_rows(const std::vector<SystemResults>& systems,
                                    const std::string& engine, const CellLayer& layer) {
    Strings questions;
    std::map<std::string, Strings> rows;
    for (std::size_t column = 0; column < systems.size(); ++column) {
        for (const auto& [question, answer] :
             answers_in(cell_at(systems[column].results, engine, layer))) {
            add_once(questions, question);
            rows.try_emplace(question, systems.size(), "not tried").first->second[column] = answer;
        }
    }
    const auto differs = [&](const std::string& question) {
        const Strings& row = rows[question];
        return std::ranges::count(row, row.front()) != std::ssize(row);
    };
    std::vector<Strings> shown;
    for (const std::string& question : questions) {
        if (differs(question) || (question.empty() && std::ranges::any_of(questions, differs))) {
            append(shown.emplace_back(
                       Strings{question.empty() ? engine + " " + layer.name() : "  " + question}),
                   rows[question]);
        }
    }
    return shown;
}

std::string line_of(const Strings& row) {
    constexpr std::size_t name_width = 33;
    constexpr std::size_t answer_width = 21;
    // A name that would be cut gets a line of its own.
    std::string line = row[0].size() > name_width ? wrapped("", row[0]) + fitted("", name_width)
                                                  : fitted(row[0], name_width);
    for (std::size_t column = 1; column < row.size(); ++column) {
        line += " " + fitted(row[column], answer_width);
    }
    return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

} // namespace

std::string side_by_side_view(const std::vector<SystemResults>& systems, ViewStyle style) {
    std::string text;
    Strings heading{"Cells that differ"};
    std::vector<std::pair<std::string, CellLayer>> places;
    for (const auto& [name, results] : systems) {
        text += fmt::format("On {}:\n\n{}\n", name, matrix_view(results, style));
        heading.push_back(name);
        for (const Cell& cell : results.cells) {
            add_once(places, {cell.engine, cell.layer});
        }
    }
    std::string differences;
    for (const auto& [engine, layer] : places) {
        for (const Strings& row : differing_rows(systems, engine, layer)) {
            differences += line_of(row);
        }
    }
    return text + (differences.empty() ? "No cell or trial differs between the systems.\n"
                                       : line_of(heading) + differences);
}

} // namespace stackrig
