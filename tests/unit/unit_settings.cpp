// These ask this host's own systemd-analyze.
#include "runners/placement.hpp"

#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// Why the lines would not be applied, or nothing.
std::string objection_to(const Strings& lines) {
    SettingsRule rule;
    for (const std::string& line : lines) {
        const std::size_t equals = line.find('=');
        rule.settings.push_back(
            {.key = line.substr(0, equals), .value = line.substr(equals + 1), .place = "a.conf"});
    }
    const Scratch folder;
    const Expected<> verified = verify_unit_settings(rule, folder / "a.service");
    return verified ? "" : verified.error();
}

} // namespace

TEST_SUITE("unit") {
    TEST_CASE("systemd's advice on a line is no objection to it") {
        CHECK(objection_to({"ProtectSystem=strict", "User=nobody", "KillMode=none",
                            "PIDFile=/var/run/failover.pid", "StandardOutput=syslog"}) == "");
    }

    TEST_CASE("a line that systemd skips is named, whatever the level of its remark") {
        for (const std::string line : {"ProtectSystem=stric", "ProtectAll=yes", "Capabilities=a",
                                       "ReadOnlyPaths=/etc relative", "KillMode=never",
                                       "MemoryLimit=much", "PIDFile=/a/../b"}) {
            CHECK_CONTAINS(objection_to({"PrivateTmp=yes", line}),
                           "not applied: " + split(line, "=")[0] + " (a.conf)");
        }
    }

    TEST_CASE("a skipped line is not lost among many remarks") {
        Strings lines(401, "User=nobody");
        lines[200] = "ProtectHome=maybe";
        CHECK_CONTAINS(objection_to(lines), "not applied: ProtectHome (a.conf)");
    }

    TEST_CASE("settings that systemd did not read to their end are not applied") {
        CHECK_CONTAINS(objection_to({"Environment=A=b \\"}), "not applied");
    }
}
} // namespace stackrig::test
