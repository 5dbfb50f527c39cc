#include "results/reports/html.hpp"

#include "host/embedded.hpp"
#include "results/reports/explanation.hpp"
#include "results/reports/exposure.hpp"
#include "results/reports/phrases.hpp"
#include "results/reports/stacks.hpp"
#include "results/reports/tables.hpp"
#include "results/reports/verdicts.hpp"
#include "results/verdict.hpp"

#include <array>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// All text of the results reaches the page through this or `as_xml`.
std::string element(std::string_view tag, std::string_view text) {
    return fmt::format("<{0}>{1}</{0}>", tag, as_xml(text));
}

std::string html_list(const Strings& items) {
    std::string html;
    for (const std::string& item : items) {
        html += element("li", item);
    }
    return html.empty() ? html : "<ul>" + html + "</ul>\n";
}

std::string html_row(const char* tag, const Strings& values) {
    std::string html;
    for (const std::string& value : values) {
        html += element(tag, value);
    }
    return "<tr>" + html + "</tr>\n";
}

std::string html_table(const Table& table) {
    std::string rows;
    for (const Strings& row : table.rows) {
        rows += html_row(rows.empty() ? "th" : "td", row);
    }
    return fmt::format("{}<div class=\"wide\"><table>{}</table></div>{}",
                       element("h2", table.title), rows, html_list(table.notes));
}

std::string html_grid(const Results& results, const Table& matrix) {
    std::string html = html_row("th", matrix.rows.at(0));
    for (const std::string& engine : distinct(results, &Cell::engine)) {
        html += "<tr><th scope=\"row\">" + as_xml(row_name(results, engine)) + "</th>";
        for (const CellLayer& layer : distinct(results, &Cell::layer)) {
            const Cell* cell = cell_at(results, engine, layer);
            // The words say it all. Colour only helps the eye.
            const std::array classes{"holds", "fails", "open", "unmeasured"};
            html += cell == nullptr
                        ? "<td></td>"
                        : fmt::format(R"(<td class="{}"><a href="#cell-{}">{}</a></td>)",
                                      classes.at(static_cast<std::size_t>(tone_of(*cell))),
                                      cell - results.cells.data(), as_xml(cell_text(*cell)));
        }
        html += "</tr>\n";
    }
    return R"(<div class="wide"><table id="matrix">)" + html + "</table></div>\n";
}

std::string folded(std::string_view summary, const std::string& text) {
    return text.empty()
               ? ""
               : "<details>" + element("summary", summary) + element("pre", text) + "</details>";
}

std::string html_rows(const std::vector<Row>& rows) {
    std::string html;
    // A launch's command holds the workload's whole script, so these are folded away.
    Strings commands;
    for (const Row& row : rows) {
        if (row.name == "command") {
            commands.push_back(row.comment);
        } else {
            html += "<tr>" + element("th", row.name) + element("td", row.comment) + "</tr>";
        }
    }
    return "<table>" + html + "</table>\n" + folded("commands", join(commands, "\n"));
}

std::string html_output(const Trial& trial) {
    return trial.launches.empty()
               ? ""
               : folded("output", trial.launches[0].output + trial.launches[0].errors);
}

std::string html_evidence(const Results& results, const Cell& cell) {
    const auto [sections, host, rerun] = details_of(results, cell);
    std::string html = element("h2", sections.at(0).title) + html_rows(sections[0].rows);
    for (std::size_t i = 0; i < cell.trials.size(); ++i) {
        const Section& section = sections.at(i + 1);
        html +=
            element("h3", section.title) + html_rows(section.rows) + html_output(cell.trials[i]);
    }
    if (!host.empty()) {
        html += element("p", "Measured on " + host) + element("p", "To measure it again:") +
                element("pre", rerun);
    }
    return fmt::format(
               R"(<section class="evidence" id="cell-{}">{}<p><a href="#matrix">Close</a></p></section>)",
               &cell - results.cells.data(), html) +
           "\n";
}

/// A check's labels hide its outcomes, and a gate's its regressions, so these come first.
std::string html_verdict(const Results& results) {
    const auto verdict = overall_verdict_text(results);
    std::string html = verdict ? "<p>" + element("strong", *verdict) + "</p>" : "";
    for (const Table& table : verdict_tables(results)) {
        html += html_table(table);
    }
    return html;
}

} // namespace

std::string html_view(const Results& results) {
    const Table matrix = matrix_table(results);
    std::string body =
        html_verdict(results) + (results.cells.empty() ? "" : html_grid(results, matrix));
    for (const Cell& cell : results.cells) {
        body += html_evidence(results, cell);
    }
    body += html_list(matrix.notes);
    for (const auto tables_of : {stack_tables, exposure_tables, claims_tables}) {
        for (const Table& table : tables_of(results)) {
            body += html_table(table);
        }
    }
    return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>stackrig results</title>
<style>
{}</style></head><body>
<h1>stackrig results</h1>
<p>Does each layer reach the engine's process, and does the engine still work? Open a cell for its evidence.</p>
{}{}</body></html>
)",
                       embedded_files().at("results/reports/page.css"), body,
                       html_table(hosts_table(results)));
}

} // namespace stackrig
