#include "layers/equivalent_calls.hpp"

#include "layers/newer_syscalls.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

bool is_a_gain(const Strings& calls, const Syscalls& already_refused = {}) {
    SeccompRule rule;
    rule.calls.insert(calls.begin(), calls.end());
    RefusedCalls refused;
    refused.always = already_refused;
    Posture thread;
    thread.seccomp.refused = {std::make_shared<RefusedCalls>(refused)};
    return takes_something_away(forbidden_by(rule), thread);
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a forbidden call is no gain while another does its work") {
        CHECK_FALSE(is_a_gain({"chdir"}));
        CHECK(is_a_gain({"chdir", "fchdir"}));
        CHECK(is_a_gain({"chdir"}, {"fchdir"}));
        CHECK_FALSE(is_a_gain({"fork", "vfork", "clone3"}));
        CHECK(is_a_gain({"clone", "clone3"}));
        CHECK_FALSE(is_a_gain({"unshare", "sendfile"}));
        CHECK_FALSE(is_a_gain({"clock_gettime", "gettimeofday", "time", "getcpu", "pause"}));
        CHECK(is_a_gain({"execve", "execveat"}));
        CHECK_FALSE(is_a_gain({"fsopen", "fsmount"}));
        CHECK(is_a_gain({"mount", "move_mount"}));
        CHECK(is_a_gain({"setrlimit", "prlimit64"}));
    }

    TEST_CASE("a forbidden call is no gain while io_uring does its work") {
        const bool is_off = read_setting("/proc/sys/kernel/io_uring_disabled") == "2";
        CHECK(is_a_gain({"mkdir", "mkdirat"}) == is_off);
        CHECK(is_a_gain({"fstat", "lstat", "newfstatat", "stat", "statx"}) == is_off);
        CHECK(is_a_gain({"mkdir", "mkdirat"}, {"io_uring_setup"}));
    }

    TEST_CASE("a forbidden call is no gain if the kernel lacks it, or asks no filter") {
        REQUIRE(absent_calls().any());
        CHECK_FALSE(takes_something_away(absent_calls(), {}));
        CHECK(left_out_of_kernel({"getpid", "nfsservctl"}) == Strings{"nfsservctl"});
        CHECK(is_a_gain({"init_module", "finit_module", "delete_module"}) ==
              is_present("/proc/modules"));
    }
}
} // namespace stackrig::test
