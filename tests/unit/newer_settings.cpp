// The values that systemd's settings have gained since release 256.
#include "engines/unit_export.hpp"
#include "policies/policy_file.hpp"
#include "tests/support/support.hpp"
#include "trials/exposure/setting_checks.hpp"

namespace stackrig::test {
namespace {

Rule rule_of_unit(const std::string& lines) {
    return parse_any_policy({"a.service", "[Service]\n" + lines}).policies.at(0).rule;
}

SettingState::Kind state_under(const std::string& line, const Observations& seen,
                               const std::optional<Posture::Isolation>& own = {}) {
    Thread thread;
    thread.own = own;
    const auto rule = std::get<SettingsRule>(rule_of_unit(line));
    return state_of_setting(rule, rule.settings.at(0).key, seen, {thread}).value().kind;
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE(
        "newer settings: PrivateUsers=managed is a shifted map, and is written back as such") {
        const Rule rule = rule_of_unit("PrivateUsers=managed");
        CHECK(std::get<UserNsRule>(rule).map == UserNsRule::Map::shifted);
        CHECK_CONTAINS(drop_in_text("a.service", {{rule}}), "\nPrivateUsers=managed\n");
        CHECK_CONTAINS(refusal([] { rule_of_unit("PrivateUsers=manged"); }), "full or managed");
    }

    TEST_CASE("newer settings: each spelling of ProtectHostname= is probed") {
        for (const std::string value : {"private", "true:name", "private:host.example.com"}) {
            Observations seen;
            seen["hostname_shared"].answer = Answer::open;
            CHECK(state_under("ProtectHostname=" + value, seen) == SettingState::Kind::missed);
            seen["hostname_shared"].answer = Answer::closed;
            CHECK(state_under("ProtectHostname=" + value, seen) == SettingState::Kind::met);
        }
    }

    TEST_CASE("newer settings: one that makes a namespace is read from the threads") {
        using Own = Posture::Isolation;
        for (const auto& [line, space] : {std::pair{"PrivatePIDs=on", "pid"},
                                          {"PrivateUsers=full", "user"},
                                          {"ProtectControlGroups=private", "cgroup"}}) {
            CHECK(state_under(line, {}, Own{{"mnt", space}}) == SettingState::Kind::met);
            CHECK(state_under(line, {}, Own{{"mnt"}}) == SettingState::Kind::missed);
            CHECK(state_under(line, {}) == SettingState::Kind::unknown);
        }
    }

    TEST_CASE("newer settings: those about a unit's own program are left out") {
        const auto rule = std::get<SettingsRule>(
            rule_of_unit("RefreshOnReload=yes\nLUOSession=a\nExecReloadPost=true\nPrivateBPF=yes"));
        CHECK(rule.settings.size() == 1);
    }
}
} // namespace stackrig::test
