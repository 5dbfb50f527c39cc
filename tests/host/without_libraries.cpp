#include "results/json.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// Runs the rig in a mount namespace in which the libraries that it loads by itself are empty.
Finished without_libraries(const Strings& arguments) {
    // Many of the host's own programs link libselinux, and the static busybox does not.
    Strings words{"unshare", "--mount", "busybox", "sh", "-ec", R"(
        for name in libapparmor.so.1 libcurl.so.4 libselinux.so.1; do
            file=$(/sbin/ldconfig -p | busybox awk -v name=$name '$1 == name {print $NF; exit}')
            busybox mount --bind /dev/null "$file"
        done
        exec "$@")", "sh"};
    append(words, rig_command(arguments).words);
    return run({words}, Seconds{300});
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("without libapparmor, libselinux and libcurl, the other layers are measured") {
        const Scratch scratch;
        const Finished finished =
            without_libraries({"run", "--runner=direct", "--json", scratch / "r.json", "--policy",
                               scratch.write("p.toml", R"(
                apparmor.profile = "stackrig-engine"
                selinux.context = "system_u:system_r:stackrig_engine_t:s0"
                [no-new-privs])"),
                               "--", "busybox", "true"});
        REQUIRE_MESSAGE(finished.ok(), finished.out, finished.err);
        const Measured all{.results = parse_results(read_input(scratch / "r.json"), "r.json"),
                           .view = finished.out};
        CHECK(all.outcomes() == "skipped skipped works");
        CHECK(all.cell("busybox", "selinux").trials.at(0).policy == "stackrig_engine_t");
    }

    TEST_CASE("without libselinux, a policy file's context is still checked") {
        const Scratch scratch;
        const Finished finished = without_libraries(
            {"run", "--policy", scratch.write("p.toml", "selinux.context = 'mine_t'"), "--",
             "busybox", "true"});
        CHECK(finished.exit->code == 2);
        CHECK_CONTAINS(finished.err, "p.toml:1");
    }
}
} // namespace stackrig::test
