#include "commands/report_files.hpp"

#include "commands/output.hpp"
#include "reports/html.hpp"
#include "reports/junit.hpp"
#include "reports/sarif.hpp"
#include "results/merge.hpp"

namespace stackrig {

FlagTable ReportFiles::flags() {
    return {
        {.name = "--html",
         .target = &html,
         .value_name = "FILE",
         .help = "Write one self-contained page",
         .path = Flag::Path::local},
        {.name = "--junit",
         .target = &junit,
         .value_name = "FILE",
         .help = "Write JUnit XML",
         .path = Flag::Path::local},
        {.name = "--sarif",
         .target = &sarif,
         .value_name = "FILE",
         .help = "Write SARIF, which points at the lines to blame",
         .path = Flag::Path::local},
    };
}

void ReportFiles::check(Strings others) const {
    for (const std::string& file : {html, junit, sarif}) {
        check_writable(file);
        others.push_back(file);
    }
    if (any()) {
        check_distinct(others);
    }
}

std::vector<std::function<void()>> ReportFiles::writers(const Results& results) const {
    std::vector<std::function<void()>> all;
    for (const auto& [file, view] :
         {std::pair{html, &html_view}, {junit, &junit_view}, {sarif, &sarif_view}}) {
        if (!file.empty()) {
            all.emplace_back([&results, to = file, text_of = view] {
                write_output(to, text_of(with_disagreements_apart(results)));
            });
        }
    }
    return all;
}

} // namespace stackrig
