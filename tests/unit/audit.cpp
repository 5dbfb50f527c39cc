#include "host/mount_views.hpp"
#include "results/changes.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

EngineRecord running(const std::string& name, const std::string& instance, bool hardened,
                     int filters = 0) {
    EngineRecord record;
    record.name = "pods " + name;
    record.running = RunningRecord{"pods", 1, instance, {}};
    Posture& posture = record.postures.emplace_back().posture;
    posture.no_new_privs = hardened;
    posture.seccomp.filters = filters;
    return record;
}

std::vector<Grade> audit_grades(const std::vector<EngineRecord>& before,
                                const std::vector<EngineRecord>& now) {
    Results expected{.hosts = {HostRecord{}}, .cells = {}};
    expected.hosts[0].engines = before;
    HostRecord host;
    host.engines = now;
    std::vector<Grade> kinds;
    for (const Change& change : changes_in_running(expected, host, false)) {
        if (change.kind != Change::Kind::gone) {
            kinds.push_back(change.grade);
        }
    }
    return kinds;
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("audit: a sandbox that comes back under another name is held against its own kind") {
        const std::vector before{running("a/web-x1/app", "1", true),
                                 running("a/db-x2/sql", "2", false)};
        const std::vector weaker{Grade::failed};
        CHECK(audit_grades(before, {running("a/web-y1/app", "3", false),
                                    running("a/db-y2/sql", "4", false)}) == weaker);
        CHECK(audit_grades(before,
                           {running("a/web-y1/app", "3", true), running("a/db-y2/sql", "4", false)})
                  .empty());
        CHECK(audit_grades(before, {before[0], before[1], running("a/web-y1/app", "3", false)}) ==
              weaker);
        CHECK(audit_grades(before, {before[1], running("PID 7", "3", false)}) == weaker);
        CHECK(audit_grades({}, before).front() == Grade::incomplete);
    }

    TEST_CASE("audit: a stranger does not pass for being as weak as one that was accepted") {
        const std::vector before{running("web", "1", true), running("proxy", "2", false)};
        CHECK(audit_grades(before, {before[0], before[1], running("new", "3", true)}).empty());
        CHECK(audit_grades(before, {before[0], before[1], running("new", "3", false)}) ==
              std::vector{Grade::incomplete});
    }

    TEST_CASE("audit: filters that were only counted vouch for the same process alone") {
        CHECK(audit_grades({running("a", "1", true, 1)}, {running("a", "1", true, 1)}).empty());
        CHECK(audit_grades({running("a", "1", true, 1)}, {running("a", "2", true, 1)}) ==
              std::vector{Grade::incomplete});
    }

    TEST_CASE("audit: a mount is privileged by what it shows of the host") {
        const MountView root{"/", "", {}};
        CHECK(privileged_mounts({root,
                                 {"/host", "/", {"ro"}},
                                 {"/s", "/run/docker.sock", {}},
                                 {"/usr", "/usr", {"ro"}},
                                 {"/etc", "/srv/data", {}}}) ==
              Strings{"/ (read-only)", "/run/docker.sock"});
        CHECK(privileged_mounts({root,
                                 {"/x", "/home/a", {"ro"}},
                                 {"/y", "/usr/bin/ls", {}},
                                 {"/z", "/var/lib/docker/volumes/a", {}}}) ==
              Strings{"/home/a (read-only)", "/usr/bin/ls"});
    }

    TEST_CASE("a mask or a read-only mount is lost only where the path still shows") {
        const auto guards = [](const std::string& root, const std::string& rest) {
            return mount_guards(parse_mountinfo("1 0 8:1 /a / " + root + " - ext4 a rw\n" + rest));
        };
        const std::string proc = "2 1 0:6 / /proc rw - proc p rw\n";
        const MountGuards before = guards("ro", proc + "3 2 0:7 /null /proc/kcore rw - tmpfs b rw\n"
                                                       "4 2 0:6 /sys /proc/sys ro - proc p rw");
        CHECK(unguarded_paths(before, before, true).empty());
        CHECK(unguarded_paths(before, guards("rw", proc), true) ==
              Strings{"/", "/proc/sys", "/proc/kcore"});
        CHECK(unguarded_paths(before, guards("ro", proc), false) == Strings{"/proc/kcore"});
        CHECK(unguarded_paths(before, guards("ro", ""), true).empty());
    }
}
} // namespace stackrig::test
