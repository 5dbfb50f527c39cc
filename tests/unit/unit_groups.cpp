// systemd's groups differ from release to release, and the rig's own must not.
#include "engines/unit_export.hpp"
#include "layers/filter.hpp"
#include "policies/policy_file.hpp"
#include "policies/unit_filter.hpp"
#include "search/general_filter.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// Since 258, open_tree is no call of @mount.
SyscallGroups groups_of_a_newer_systemd() {
    SyscallGroups groups = syscall_groups();
    groups.at("@mount").erase("open_tree");
    groups.at("@file-system").insert("open_tree");
    groups.at("@system-service").insert("open_tree");
    return groups;
}

/// Some of what 249 lacks.
SyscallGroups groups_of_an_older_systemd() {
    SyscallGroups groups = syscall_groups();
    for (auto& [name, calls] : groups) {
        for (const char* call : {"seccomp", "mseal", "statmount", "quotactl_fd"}) {
            calls.erase(call);
        }
    }
    return groups;
}

SeccompRule read_with(const SyscallGroups& groups, const Strings& lines) {
    UnitFilter filter(groups);
    for (const Assignment& line :
         parse_unit_syntax({"a.conf", "[Service]\n" + join(lines, "\n")})) {
        if (line.key == "SystemCallFilter") {
            filter.take_list(line);
        }
    }
    return filter.rule().value();
}

SeccompRule filter_of_source(const Source& source) {
    return std::get<SeccompRule>(parse_any_policy(source).policies.at(0).rule);
}

std::string differing_calls(const SeccompRule& one, const SeccompRule& other) {
    return join(names_in(forbidden_by(one) ^ forbidden_by(other)), " ");
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("groups: systemd's listing is read with its nested groups, and without its remarks") {
        const auto groups = parse_systemd_groups("@default\n    # Always allowed\n    @sandbox\n"
                                                 "    brk\n\n@sandbox\n    @default\n    seccomp\n"
                                                 "\n# Ungrouped System Calls\n#   syslog\n");
        CHECK(groups.value() ==
              SyscallGroups{{"@default", {"brk", "seccomp"}}, {"@sandbox", {"brk", "seccomp"}}});
        for (const char* listing : {"", "Not compiled with syscall filters, sorry.\n",
                                    "@default\n    @cut-off\n", "@default\n    two words\n"}) {
            CHECK_MESSAGE(!parse_systemd_groups(listing), listing);
        }
    }

    TEST_CASE("groups: a unit file has the host's, and a policy file has the rig's own") {
        const Strings listed =
            split(shell("systemd-analyze syscall-filter @mount | grep -v '[#@]'"));
        CHECK(filter_of_source({"a.conf", "[Service]\nSystemCallFilter=~@mount"}).calls ==
              Syscalls(listed.begin(), listed.end()));
        CHECK(filter_of_source({"a.toml", "seccomp = {deny = ['@mount']}"}).calls ==
              syscall_groups().at("@mount"));
        const Strings lines{"SystemCallFilter=@system-service"};
        CHECK(differing_calls(read_with(groups_of_a_newer_systemd(), lines),
                              read_with(syscall_groups(), lines)) == "open_tree");
    }

    TEST_CASE("groups: a policy that is written into a unit means the same to every systemd") {
        const std::string without_defaults = R"({"defaultAction": "SCMP_ACT_ERRNO", "syscalls":
            [{"names": ["read", "execve"], "action": "SCMP_ACT_ALLOW"}]})";
        for (const Source& source : {Source{"a.toml", "seccomp = {allow = ['@system-service']}"},
                                     {"a.toml", "seccomp = {deny = ['@mount', '@privileged']}"},
                                     {"a.json", without_defaults}}) {
            const SeccompRule rule = filter_of_source(source);
            const Strings lines = split(drop_in_text("a.service", {{rule}}), "\n");
            for (const SyscallGroups& groups :
                 {groups_of_a_newer_systemd(), groups_of_an_older_systemd(), unit_groups()}) {
                CHECK_MESSAGE(differing_calls(read_with(groups, lines), rule) == "", source.text);
            }
        }
    }

    TEST_CASE("groups: what tighten writes allows the same calls under every systemd") {
        for (const Needs& needs :
             {Needs{}, {{"mount", "a start"}}, {{"quotactl_fd", "a start"}, {"chown", "a stop"}}}) {
            const auto meant = std::get<SeccompRule>(
                general_filter({.calls = needs}, syscall_groups()).value().rule);
            for (const SyscallGroups& groups :
                 {groups_of_a_newer_systemd(), groups_of_an_older_systemd()}) {
                const Policy policy = general_filter({.calls = needs}, groups).value();
                CHECK(differing_calls(read_with(groups, policy.origin.lines), meant) == "");
                CHECK(differing_calls(std::get<SeccompRule>(policy.rule), meant) == "");
            }
        }
    }

    TEST_CASE(
        "groups: a call that the host's systemd takes for ordinary opens no more of its job") {
        const auto rule = std::get<SeccompRule>(
            general_filter({.calls = {{"open_tree", "a start"}}}, groups_of_a_newer_systemd())
                .value()
                .rule);
        CHECK_FALSE(rule.forbids("open_tree"));
        CHECK(rule.forbids("mount"));
    }
}
} // namespace stackrig::test
