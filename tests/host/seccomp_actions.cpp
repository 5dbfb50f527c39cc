#include "host/audit.hpp"
#include "layers/filter.hpp"
#include "search/variation.hpp"
#include "tests/support/support.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig::test {
namespace {

AuditRecords records_of_logged_calls(int calls, AuditLimits limits) {
    const Filter filter =
        compile_filter({.calls = {"getppid"}, .action = SeccompRule::Action::log}, 0);
    AuditStream stream(limits);
    Child child([&] {
        const bool installed = install_filter(filter);
        for (int i = 0; i < calls; ++i) {
            syscall(SYS_getppid);
        }
        return installed ? 0 : 1;
    });
    REQUIRE(child.wait(after(Seconds{60})).value().ok());
    return stream.drain();
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a round that lost audit records is not quiet") {
        LearningRounds rounds;
        rounds.add(2, false, false);
        rounds.add(2, false, true);
        rounds.add(2, false, false);
        CHECK_FALSE(rounds.settled());
        CHECK(rounds.text() == "6 launches, which lost audit records, so some may be missing");
        rounds.add(2, false, false);
        CHECK(rounds.settled());
        CHECK(rounds.text() == "8 launches");
    }
}

TEST_SUITE("trials") {

    // Every process's records go through one queue of the kernel's, which has one count of losses.
    TEST_CASE("audit records that overflow the socket or the rig's own limit are known to be lost" *
              alone) {
        const AuditRecords whole = records_of_logged_calls(30, {});
        CHECK(whole.records.size() >= 30);
        CHECK_FALSE(whole.lost);
        CHECK(records_of_logged_calls(30, {.socket_bytes = 1}).lost);
        CHECK(records_of_logged_calls(30, {.records = 10}).lost);
    }

    TEST_CASE("audit records count as lost once the kernel can no longer be asked about them") {
        const Filter no_sockets = compile_filter({.calls = {"socket"}}, 0);
        Child child([&] {
            AuditStream stream;
            return install_filter(no_sockets) && stream.drain().lost ? 0 : 1;
        });
        CHECK(child.wait(after(Seconds{60})).value().ok());
    }
}

TEST_SUITE("host") {

    TEST_CASE("a profile that traps or traces a call works, and one that only logs it is refused") {
        const Scratch scratch;
        const auto profile = [&](const std::string& action) {
            return scratch.write("p.json", R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
                {"names": ["mkdir", "mkdirat"], "action": ")" +
                                               action + R"("}]})");
        };
        for (const char* action : {"SCMP_ACT_TRACE", "SCMP_ACT_TRAP"}) {
            const Measured in_runc =
                measured("check", {"--engine=runc", "--route=oci", "--accept=files", "--policy",
                                   profile(action)});
            CHECK_MESSAGE(in_runc.outcomes() == "works", in_runc.view);
            const Measured refused =
                measured("check", {"--cause-time=0", "--policy", profile(action), "--", "sh", "-c",
                                   "rmdir $(mktemp -d)"});
            CHECK_MESSAGE(refused.outcomes() == "breaks", refused.view);
        }
        for (const char* action : {"SCMP_ACT_LOG", "SCMP_ACT_NOTIFY"}) {
            const Finished finished = run_rig({"check", "--policy", profile(action), "--", "true"});
            CHECK(finished.exit->code == 2);
            CHECK_CONTAINS(finished.err, action);
        }
    }

    TEST_CASE("a runtime's filter is not taken for whole if it lets a newer call through") {
        const Scratch scratch;
        const std::string policy =
            scratch.write("p.toml", "seccomp = {deny = ['reboot', 'open_tree_attr']}");
        // What the kernel and runc's libseccomp each have differs from host to host.
        const bool in_kernel = syscall(467, -1L, -1L, -1L, -1L, -1L) == 0 || errno != ENOSYS;
        const bool named = libseccomp_knows("open_tree_attr");
        const Measured run =
            measured("check", {"--engine=runc", "--route=oci", "--policy", policy});
        CHECK_MESSAGE(run.outcomes() == (in_kernel && !named ? "not-landed" : "works"), run.view);
        CHECK_MESSAGE(contains(run.view, "may still call open_tree_attr") == (in_kernel && !named),
                      run.view);
        CHECK(
            measured("check", {"--engine=bwrap", "--route=flags", "--policy", policy}).outcomes() ==
            "works");
    }

    TEST_CASE("a check does not pass a filter that has a misspelt word") {
        const Scratch scratch;
        const Measured run = measured(
            "check",
            {"--policy", scratch.write("a.conf", "[Service]\nTasksMax=64\nSystemCallFilter=~mont"),
             "--", "true"});
        CHECK(run.exit == 3);
        CHECK_CONTAINS(run.view, "'mont'");
    }
}
} // namespace stackrig::test
