#include "tests/support/fake_host.hpp"

namespace stackrig::test {
namespace {

/// A daemon that lists `flags` in its help, and fails if it is given anything else.
Strings daemon_with(const Scratch& scratch, const std::string& flags) {
    return {scratch.write(
        "daemon",
        fmt::format("#!/bin/sh\n[ $1 = --help ] && exec echo ' {}'\necho no $1 >&2; exit 1", flags),
        0755)};
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE_FIXTURE(FakeHost, "daemons: one that cannot validate gets the edit all the same") {
        services.watched = config;
        services.command = daemon_with(scratch, "--debug");
        CHECK_FALSE(move_to(in_config()));
        CHECK(services.told() == R"(restart a.service under {"no-new-privileges":true})");
    }

    TEST_CASE_FIXTURE(FakeHost, "daemons: one that can validate is not restarted over a refusal") {
        services.command = daemon_with(scratch, "--debug --validate");
        CHECK_CONTAINS(move_to(in_config()).value().detail, "no --validate");
        CHECK(services.told().empty());
    }

    TEST_CASE_FIXTURE(FakeHost, "daemons: with no validation, a failed restart is a refusal") {
        services.watched = config;
        services.command = daemon_with(scratch, "--debug");
        services.restarts["a.service"] = {failed_job};
        CHECK(move_to(in_config()).value().kind == ApplyFailure::Kind::rejected);
        services.told();
        CHECK_FALSE(move_to({}));
        CHECK(services.told() == "restart a.service under {}");
        CHECK(journal.entries().empty());
    }

    TEST_CASE_FIXTURE(FakeHost, "daemons: what was made under an edit is removed under it") {
        move_to(in_config());
        host.owe_before_next_move({{"cp", config, scratch / "seen"}});
        SUBCASE("at the next move") {
            move_to({});
        }
        SUBCASE("at the end of the run") {
            journal.replay();
        }
        CHECK_CONTAINS(read_input(scratch / "seen"), "no-new-privileges");
        CHECK(read_file(config) == "{}");
        CHECK(journal.entries().empty());
    }
}
} // namespace stackrig::test
