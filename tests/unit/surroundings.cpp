#include "host/mount_views.hpp"
#include "layers/comparison.hpp"
#include "layers/pairing.hpp"
#include "layers/surroundings_reader.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {

TEST_SUITE("unit") {

    TEST_CASE("a mount is judged by what it shows of the host, and not by where it is") {
        const std::vector<MountView> host{{"/", "/", {}}};
        const std::vector<MountView> guarded{
            {"/", "/", {"ro"}}, {"/root", "", {"ro"}}, {"/tmp", "", {"noexec"}}};
        const auto with_view = [](std::vector<MountView> views, const MountView& more) {
            views.push_back(more);
            return views;
        };
        CHECK(mount_losses(host, with_view(host, {"/data", "/srv", {}})).reached.empty());
        CHECK(mount_losses(host, guarded).reached.empty());
        CHECK(mount_losses(guarded, host).reached == Strings{"/root", "/tmp"});
        CHECK(mount_losses(guarded, with_view(guarded, {"/x", "/root/.ssh", {"ro"}})).reached ==
              Strings{"/root/.ssh"});
        CHECK(mount_losses(guarded, with_view(guarded, {"/x", "/srv", {}})).unguarded ==
              Strings{"/srv"});
        CHECK(mount_losses(guarded, {guarded[0], guarded[1], {"/tmp", "", {}}}).options ==
              Strings{"/tmp:noexec"});

        const std::vector<MountView> box{{"/", "", {}}, {"/etc/hosts", "/pods/uid-1/hosts", {}}};
        CHECK(mount_losses(box, {box[0], {"/etc/hosts", "/pods/uid-2/hosts", {}}}).reached.empty());
        CHECK(mount_losses(box, with_view(box, {"/x", "/pods/uid-2/hosts", {}})).reached.size() ==
              1);
        CHECK(mount_losses({box[0], {"/secrets", "", {}}}, {box[0]}).unguarded ==
              Strings{"/secrets"});
    }

    TEST_CASE("a file system that the kernel has only one of is the host's, mounted there or not") {
        const auto views =
            mount_views(parse_mountinfo("1 0 0:9998 / / rw - tmpfs none rw\n"
                                        "2 1 0:9999 / /sys/kernel/tracing rw - tracefs none rw\n"),
                        {});
        CHECK(views.back().source == "/sys/kernel/tracing");
    }

    TEST_CASE("a mount that the host does not have at all has not lost its propagation") {
        const std::vector<MountView> kept_apart{{"/", "", {"unshared", "private"}}};
        const auto own = mount_views(parse_mountinfo("1 0 0:9998 / / rw - tmpfs none rw\n"), {});
        CHECK(mount_losses(kept_apart, own).options.empty());
        CHECK(mount_losses(kept_apart, {{"/", "", {"unshared"}}}).options == Strings{"/:private"});
    }

    TEST_CASE("a capability that was only inheritable is a loss once it is permitted") {
        Posture before;
        before.capabilities.inheritable = 1;
        Posture after = before;
        after.capabilities.permitted = 1;
        CHECK(compare(before, after).at(0).is_loss());
    }

    TEST_CASE("a new inheritable capability is a loss, unless no_new_privs keeps it idle") {
        Posture after;
        after.capabilities.inheritable = 1;
        CHECK(losses_in(compare({}, after)).size() == 1);
        after.no_new_privs = true;
        CHECK(losses_in(compare({}, after)).empty());
    }

    TEST_CASE("device rules are compared by what they allow") {
        const auto opened = [](const char* before, const char* after) {
            return devices_opened(device_rules_in(before), device_rules_in(after));
        };
        CHECK(opened("c 1:3 rw\nc 1:5 r", "c 1:5 r\nc 1:3 w\nc 1:3 r").empty());
        CHECK(opened("c 1:* rw", "c 1:3 r").empty());
        CHECK(opened("c 1:3 r", "c 1:* r") == Strings{"c 1:* r"});
        CHECK(opened("c *:* m", "a *:* rwm") == Strings{"c *:* rw", "b *:* rwm"});
    }

    TEST_CASE("a guest loses nothing when only the tmpfs around its cgroups can be written") {
        const auto losses = [](const std::string& mount) {
            const auto with = [&](const char* access) {
                Posture guest;
                guest.facts = guest_facts_in("\nUid:\t0\nnone " + mount + " " + access + " 0 0\n");
                return guest;
            };
            return losses_in(compare(with("ro"), with("rw"))).size();
        };
        CHECK(losses("/sys/fs/cgroup tmpfs") == 0);
        CHECK(losses("/sys/fs/cgroup/pids cgroup") == 1);
        CHECK(losses("/data tmpfs") == 1);
    }

    TEST_CASE("a line of a thread's status that has no rule is unknown if it differs") {
        const auto directions = [](const std::string& before, const std::string& after) {
            Posture old;
            Posture now;
            old.facts = other_facts_in(before);
            now.facts = other_facts_in(after);
            return mapped(compare(old, now), &Difference::direction);
        };
        using enum Difference::Direction;
        CHECK(directions("VmRSS:\t1 kB\nNew:\t1", "VmRSS:\t2 kB\nNew:\t1").empty());
        CHECK(directions("New:\t1", "New:\t2") == std::vector{unknown});
        CHECK(directions("Umask:\t0027", "Umask:\t0022") == std::vector{lost});
        CHECK(directions("Speculation_Store_Bypass:\tthread vulnerable",
                         "Speculation_Store_Bypass:\tthread mitigated") == std::vector{gained});
    }
}
} // namespace stackrig::test
