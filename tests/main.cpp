#define DOCTEST_CONFIG_IMPLEMENT
#include <csignal>
#include <doctest/doctest.h>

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

} // namespace

int main(int argc, char** argv) {
    std::signal(SIGPIPE, SIG_IGN);
    doctest::registerReporter<Counter>("counting", 0, true);
    doctest::Context context;
    context.addFilter("reporters", "counting");
    context.applyCommandLine(argc, argv);
    const int failed = context.run();
    return failed != 0 || (cases_run == 0 && !context.shouldExit()) ? 1 : 0;
}
