#include "policies/policy_file.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

std::string why_not_loaded(const std::string& name, const std::string& text) {
    return refusal([&] { parse_any_policy({name, text}); });
}

/// What would keep a check of the file from passing.
std::string cannot_apply(const std::string& name, const std::string& text) {
    std::string reasons;
    for (const Policy& policy : parse_any_policy({name, text}).policies) {
        const auto* rest = std::get_if<SettingsRule>(&policy.rule);
        for (const OtherSetting& each : (rest == nullptr ? SettingsRule{} : *rest).settings) {
            if (each.kind == OtherSetting::Kind::impossible) {
                reasons += each.place + ": " + each.text() + "\n";
            }
        }
    }
    return reasons;
}

std::string profile_with(const std::string& entry) {
    return R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["reboot"], "action": "SCMP_ACT_ERRNO"}, )" +
           entry + "]}";
}

std::string times(int count, const std::string& text) {
    std::string all;
    for (int i = 0; i < count; ++i) {
        all += replace_all(text, "%", std::to_string(i + 1));
    }
    return all;
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a drop-in that systemd would not read is refused, and a repeated key is named") {
        CHECK_CONTAINS(refusal([] {
                           parse_any_policy(
                               {"a.service.d/hardening", "[Service]\nNoNewPrivileges=yes"});
                       }),
                       "only *.conf");
        CHECK_CONTAINS(
            parse_any_policy(
                {"p.json",
                 "{\"syscalls\": [],\n\"defaultAction\": \"SCMP_ACT_ERRNO\", \"syscalls\": []}"})
                .warnings.at(0),
            "p.json:1: \"syscalls\" is given again");
    }

    TEST_CASE("a word that would be skipped once deployed is never taken for applied") {
        CHECK_CONTAINS(cannot_apply("a.conf", "[Service]\nTasksMax=9\nSystemCallFilter=~mont"),
                       "a.conf:3: mont=nothing would be refused for it: unknown syscall 'mont'");
        CHECK_CONTAINS(cannot_apply("a.conf", "[Service]\nSystemCallFilter=@system-service\n"
                                              "SystemCallFilter=~kil"),
                       "did you mean 'kill'");
        CHECK_CONTAINS(why_not_loaded("a.conf", "[Service]\nSystemCallFilter=~mont"), "a.conf:2: ");
        CHECK_CONTAINS(cannot_apply("a.conf", "[Service]\nCapabilityBoundingSet=~sys_admin"),
                       "write CAP_SYS_ADMIN");
        CHECK_CONTAINS(
            cannot_apply("p.json", profile_with(R"({"name": "mont", "action": "SCMP_ACT_KILL"})")),
            "p.json:2: mont=");
        CHECK_CONTAINS(cannot_apply("p.json", profile_with(R"({"name": "mount",
            "action": "SCMP_ACT_KILL", "excludes": {"caps": ["sys_admin"]}})")),
                       "CAP_SYS_ADMIN");
        // Another architecture's call, and a list that a later line clears, lose nothing.
        CHECK(cannot_apply("a.conf", "[Service]\nSystemCallFilter=~mont\nSystemCallFilter=\n"
                                     "SystemCallFilter=~mount s390_runtime_instr")
                  .empty());
    }

    TEST_CASE("a setting in a place where it would be ignored is an error") {
        CHECK_CONTAINS(why_not_loaded("a.conf", "[Unit]\nAfter=a\nMemoryDenyWriteExecute=yes"),
                       "a.conf:3: systemd ignores MemoryDenyWriteExecute in [Unit]");
        CHECK_CONTAINS(why_not_loaded("a.conf", "[Install]\nWantedBy=a\nBindReadOnlyPaths=/a"),
                       "a.conf:3: ");
        CHECK_CONTAINS(why_not_loaded("a.scope.d/a.conf", "[Service]\nTasksMax=9"),
                       "write [Scope]");
        CHECK_CONTAINS(why_not_loaded("p.json", profile_with(R"({"name": "mount",
            "action": "SCMP_ACT_KILL", "includes": {"arches": ["x86_64"]}})")),
                       "p.json:3: unknown architecture 'x86_64'");
        CHECK_CONTAINS(why_not_loaded("p.json", R"({"defaultAction": "SCMP_ACT_ERRNO",
            "architectures": ["SCMP_ARCH_X68"]})"),
                       "unknown architecture");
        CHECK_CONTAINS(why_not_loaded("p.json", profile_with(R"({"name": " mount\u001b",
            "action": "SCMP_ACT_KILL"})")),
                       R"(unknown syscall ' mount\x1b'; did you mean 'mount')");
        const std::string notifying =
            profile_with(R"({"name": "mount", "action": "SCMP_ACT_NOTIFY"})");
        CHECK_CONTAINS(cannot_apply("p.json", notifying), "SCMP_ACT_NOTIFY");
        CHECK_CONTAINS(why_not_loaded("p.toml", "seccomp.profile = '''" + notifying + "'''"),
                       "SCMP_ACT_NOTIFY");
    }

    TEST_CASE("a file of another form is refused by the name of its form") {
        for (const auto& [name, text, form] : std::vector<std::array<const char*, 3>>{
                 {"a.json", R"({"vmm": {"default_action": "trap", "filter": []}})", "seccompiler"},
                 {"a.json", R"({"name": "a", "version": 1})", "no seccomp profile"},
                 {"a.yaml", "a: b\n", "YAML"},
                 {"a.pod", "[Pod]\n", "Quadlet"},
                 {"a.socket", "[Socket]\nListenStream=1\n", "no service or scope"},
                 {"a.toml", "[commands]\nrun = ['a']\n", "--engine"}}) {
            CHECK_CONTAINS(why_not_loaded(name, text), form);
        }
        CHECK(parse_any_policy({"hardened.json", R"({"icc": false})"}).policies.size() == 1);
    }

    TEST_CASE("a file that would take long to load is refused, with the limit") {
        CHECK_CONTAINS(why_not_loaded("p.toml", times(1001, "[[pids-max]]\nmax=%\n")),
                       "p.toml:2001: over 1000 policies");
        CHECK_CONTAINS(why_not_loaded("p.toml", times(20'001, "a%.b=1\n")), "over 20000 dots");
        CHECK_CONTAINS(why_not_loaded("p.json", profile_with(times(2000, R"({"name": "mount",
                "action": "SCMP_ACT_KILL"},)") + "{}")),
                       "over 2000 names");
        CHECK_CONTAINS(why_not_loaded("m.cil", "(type " + std::string(3000, 'a') + ")"),
                       "over 2048 letters");
    }
}
} // namespace stackrig::test
