#include "host/library.hpp"
#include "host/lsm.hpp"
#include "search/usage.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {

TEST_SUITE("unit") {

    TEST_CASE("a label is split into its profiles and its mode") {
        const AppArmorLabel stacked = split_apparmor_label("one//&other (mixed)");
        CHECK(stacked.profiles == Strings{"one", "other"});
        CHECK(stacked.mode == AppArmorLabel::Mode::mixed);
        CHECK(split_apparmor_label("one (kill)").enforces());
        CHECK_FALSE(split_apparmor_label("one (unconfined)").enforces());
        const AppArmorLabel misleading = split_apparmor_label("one (enforce) (complain)");
        CHECK(misleading.profiles == Strings{"one (enforce)"});
        CHECK_FALSE(misleading.enforces());
        CHECK(split_apparmor_label("unconfined").profiles == Strings{"unconfined"});
        CHECK(split_apparmor_label("no-mode").profiles == Strings{"no-mode"});
        CHECK(split_apparmor_label("").profiles.empty());
    }

    TEST_CASE("a context gives its type, whatever its level") {
        CHECK(selinux_type("u:r:mine_t") == "mine_t");
        CHECK(selinux_type("u:r:mine_t:s0-s0:c0.c1023") == "mine_t");
        CHECK(selinux_type("mine_t").empty());
        CHECK(selinux_type("").empty());
    }

    TEST_CASE("a record is read whatever keys the kernel has added, and a path stays as it is") {
        const auto asked = [](const std::string& fields) {
            return apparmor_access(R"(audit(1.0:1): apparmor="ALLOWED" )" + fields, "mine").value();
        };
        CHECK(asked(R"(operation="capable" class="cap" profile="mine" comm=615B5D capability=21 )"
                    R"( capname="sys_admin")")
                  .rule() == "capability sys_admin");
        CHECK(asked(R"(operation="create" class="net" profile="mine" family="unix" )"
                    R"(requested="create" addr=none)")
                  .rule() == "unix");
        CHECK(asked(R"(operation="open" profile="mine" name="/a\x2db\" requested_mask="r")")
                  .subject == R"(/a\x2db\)");
        // The profile is "mine//a b".
        CHECK(asked(R"(operation="mount" profile=6D696E652F2F612062 flags="rw, rslave")").rule() ==
              "mount");
        CHECK(parse_apparmor_record(R"(apparmor="DENIED" operation="open" name="/a" name="/b")")
                  .value()
                  .name == "/a");
        CHECK(parse_apparmor_record(R"(apparmor="DENIED" profile="a" name=4Fprofile="b")")
                  .value()
                  .profile == "a");
        CHECK_FALSE(parse_apparmor_record(R"(apparmor="STATUS" operation="profile_load")"));
        CHECK_FALSE(parse_apparmor_record("audit(1.0:1): arch=c000003e syscall=1"));
    }

    TEST_CASE("a missing library or function is an error that names the package") {
        const Library absent("libstackrig-absent.so.1", "its-package");
        CHECK_THROWS_WITH_AS(std::ignore = absent.symbol("malloc"),
                             "cannot load libstackrig-absent.so.1; install the package its-package",
                             Error);
        const Library present("libc.so.6", "libc6");
        CHECK(present.symbol("malloc") != nullptr);
        CHECK_THROWS_WITH_AS(std::ignore = present.symbol("absent"),
                             "libc.so.6 has no function absent; update the package libc6", Error);
    }
}
} // namespace stackrig::test
