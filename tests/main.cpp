#define DOCTEST_CONFIG_IMPLEMENT
#include <algorithm>
#include <csignal>
#include <doctest/doctest.h>
#include <string>
#include <string_view>

namespace {

unsigned cases_run = 0;

/// Counts the cases, so that a suite which matches none does not pass.
struct Counter : doctest::ConsoleReporter {
    using ConsoleReporter::ConsoleReporter;

    void test_run_end(const doctest::TestRunStats& stats) override {
        cases_run = stats.numTestCasesPassingFilters;
        ConsoleReporter::test_run_end(stats);
    }
};

/// Lists the cases as calls of add_case, which tests/CMakeLists.txt defines.
struct Lister : doctest::ConsoleReporter {
    using ConsoleReporter::ConsoleReporter;

    void report_query(const doctest::QueryData& query) override {
        for (unsigned i = 0; i < query.num_data; ++i) {
            const doctest::TestCaseData& each = *query.data[i];
            std::string file = each.m_file.c_str();
            file = file.substr(0, file.rfind('.')).substr(file.rfind('/') + 1);
            // CMake splits at a semicolon, and doctest's filters give meanings to the others.
            std::string name = each.m_name;
            std::ranges::replace(name, ';', ',');
            std::string filter = name;
            std::ranges::replace_if(
                filter, [](char c) { return c == ',' || c == '*' || c == '\\'; }, '?');
            const bool alone =
                each.m_description != nullptr && std::string_view(each.m_description) == "alone";
            s << "add_case(" << each.m_test_suite << " " << file << " [==[" << name << "]==] [==["
              << filter << "]==] " << (alone ? "ON" : "OFF") << ")\n";
        }
    }
};

} // namespace

int main(int argc, char** argv) {
    std::signal(SIGPIPE, SIG_IGN);
    doctest::registerReporter<Counter>("counting", 0, true);
    doctest::registerReporter<Lister>("listing", 0, true);
    const bool lists = argc > 1 && std::string_view(argv[1]) == "--for-ctest";
    doctest::Context context;
    context.addFilter("reporters", lists ? "listing" : "counting");
    context.applyCommandLine(argc, argv);
    const int failed = context.run();
    return failed != 0 || (cases_run == 0 && !context.shouldExit()) ? 1 : 0;
}
