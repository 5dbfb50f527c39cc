#include "engines/workload.hpp"
#include "host/cgroups.hpp"
#include "layers/comparison.hpp"
#include "layers/filter.hpp"
#include "layers/layer.hpp"
#include "policies/policy_file.hpp"
#include "reports/reasons.hpp"
#include "runners/placement.hpp"
#include "tests/support/support.hpp"

#include <linux/seccomp.h>

namespace stackrig::test {
TEST_SUITE("unit") {

    TEST_CASE("a thread's name may hold brackets, and the kernel's helpers are told apart") {
        const auto stat = parse_stat("7 (a) R 1 (b) S 42 7 7 0 -1 4194304 0 0");
        CHECK(stat->name == "a) R 1 (b");
        CHECK(stat->parent == 42);
        CHECK_FALSE(stat->of_kernel);
        CHECK(parse_stat("7 (iou-wrk-1) S 1 7 7 0 -1 16 0")->of_kernel);
        CHECK(parse_stat("7 (vhost-1) S 1 7 7 0 -1 16384 0")->of_kernel);
        CHECK(parse_stat("7 (gone) Z 1 7 7 0 -1 0 0")->dead);
    }

    TEST_CASE("the pids limit is the least over a cgroup and its ancestors") {
        const Scratch scratch;
        fs::create_directories(scratch / "root/a/b/c");
        scratch.write("root/a/pids.max", "50\n");
        scratch.write("root/a/b/pids.max", "max\n");
        scratch.write("root/a/b/c/pids.max", "70\n");
        const Mount mount{"/", scratch / "root", "", {}};
        const std::string membership = "3:cpu,pids:/a/b/c\n0::/other\n";
        const PidsHierarchy first(mount, false);
        CHECK(first.limit_on(*first.folder_of(membership))->max == 50);
        const PidsHierarchy second(mount, true);
        CHECK_FALSE(second.limit_on(*second.folder_of(membership)).has_value());
        CHECK_FALSE(second.folder_of("0::/../outside\n").has_value());
    }

    TEST_CASE("walking a compiled filter finds just what its rule forbids, on every architecture") {
        for (const Policy& policy : load_policies({"default", "study"}).policies) {
            if (const auto* rule = std::get_if<SeccompRule>(&policy.rule)) {
                const CallSet differing =
                    refused_by(compile_filter(*rule, 0)) ^ forbidden_by(*rule);
                CHECK_MESSAGE(differing.none(), policy.name, join(names_in(differing), " "));
            }
        }
    }

    TEST_CASE("a call that some argument lets through, or that is only logged, is not refused") {
        const auto with_ending = [](std::uint32_t ending) {
            return refused_by({BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 7, 1, 0),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                               BPF_STMT(BPF_RET | BPF_K, ending)})
                .count();
        };
        CHECK(with_ending(SECCOMP_RET_ALLOW) == 0);
        CHECK(with_ending(SECCOMP_RET_LOG) == 0);
        CHECK(with_ending(SECCOMP_RET_ERRNO | 1U) == host_calls().size());
    }

    TEST_CASE("an empty effective set under a full bounding set is no dropped capability") {
        Thread thread;
        const std::string none = "0000000000000000";
        layer(LayerId::cap_drop)
            .read({"", fmt::format(
                           "\nCapInh:\t{0}\nCapPrm:\t{0}\nCapEff:\t{0}\nCapBnd:\t000001ffffffffff"
                           "\nCapAmb:\t{0}\n",
                           none)},
                  thread);
        CHECK(layer(LayerId::cap_drop).fit(CapDropRule{1}, thread) == Fit::misses);
    }

    TEST_CASE("a filter that takes the place of one that checked arguments is said to loosen it") {
        const auto filtered = [](const std::string& clause) {
            const Rule rule = parse_any_policy({"p.json", R"({"defaultAction": "SCMP_ACT_ALLOW",
                "syscalls": [{"names": ["reboot"], "action": "SCMP_ACT_ERRNO"})" +
                                                              clause + "]}"})
                                  .policies.at(0)
                                  .rule;
            const Filter program = compile_filter(std::get<SeccompRule>(rule), 0);
            Thread thread;
            thread.seccomp.filters = 1;
            thread.set_filters(
                {std::make_shared<const SeenFilter>(SeenFilter{program, refused_by(program)})});
            return thread;
        };
        const Posture plain = filtered("");
        const Posture careful = filtered(R"(, {"names": ["clone"], "action": "SCMP_ACT_ERRNO",
            "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": 7}]})");
        CHECK(differences_text(compare(careful, plain)) ==
              "its filters no longer check the arguments of clone");
        CHECK(compare(careful, plain).at(0).is_loss());
        CHECK_FALSE(compare(plain, careful).at(0).is_loss());
        CHECK(compare(careful, careful).empty());
    }

    TEST_CASE("a capability may be regained only in a user namespace, and only if it is named") {
        const auto fit = [](int depth, CapabilitySet held) {
            Thread thread;
            thread.user_ns.depth = depth;
            thread.capabilities.bounding = held;
            return layer(LayerId::cap_drop).fit(CapDropRule{.dropped = 3, .regained = 1}, thread);
        };
        CHECK(fit(1, 1) == Fit::satisfies);
        CHECK(fit(0, 1) == Fit::misses);
        CHECK(fit(1, 2) == Fit::misses);
    }

    TEST_CASE(
        "a workload's markers are found in any pieces, and echoing the script proves nothing") {
        WorkloadProtocol protocol({"echo 'it works'", "it works"});
        protocol.feed(protocol.script());
        CHECK(protocol.check().error() == "the workload never started");
        for (const char letter : shell(protocol.script())) {
            protocol.feed({&letter, 1});
        }
        CHECK(protocol.status() == 0);
        CHECK(protocol.check().has_value());

        WorkloadProtocol quiet({"true", "done"});
        quiet.feed(shell(quiet.script()));
        CHECK(quiet.check().error() == "the workload did not print 'done'");
    }

    TEST_CASE("a drop-in only ever narrows a bounding set, and keeps % as text") {
        CHECK(drop_in_text("a.service", {{CapDropRule{1}, AppArmorRule{"a%n"}}}) ==
              "[Service]\nCapabilityBoundingSet=~CAP_CHOWN\nAppArmorProfile=a%%n\n");
        CHECK(drop_in_text("a-.scope", {{PidsMaxRule{7}}}) == "[Scope]\nTasksMax=7\n");
    }
}
} // namespace stackrig::test
