// The rules that tighten writes by default, which must outlast the day they were learned.
#include "search/earlier_policy.hpp"
#include "search/general_filter.hpp"
#include "search/general_labels.hpp"
#include "search/unit_sandbox.hpp"
#include "tests/support/support.hpp"
#include "trials/service_files.hpp"

namespace stackrig::test {
namespace {

SeccompRule filter_for(const FilterBrief& brief) {
    return std::get<SeccompRule>(general_filter(brief).value().rule);
}

/// The strictest value of each setting, a line each.
std::string first_settings(const Usage& usage, const UnitProperties& unit = {}) {
    std::string text = "\n";
    for (const SettingChoices& each : sandbox_settings({usage, unit, {}})) {
        for (const OtherSetting& line :
             each.values.empty() ? std::vector<OtherSetting>{} : each.values[0].settings) {
            text += line.text() + "\n";
        }
    }
    return text;
}

AppArmorRule profile_reading(const std::string& pattern) {
    Usage::Files files;
    files.patterns[pattern] = {{'r'}, "a start"};
    return general_profile("p", files);
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a pattern covers a program's own directory, and no more of a shared one") {
        for (const auto& [path, letters, pattern] : std::vector<std::array<std::string, 3>>{
                 {"/var/lib/redis/temp-912.rdb", "w", "/var/lib/redis/{,**}"},
                 {"/var/www/html/index.html", "r", "/var/www/{,**}"},
                 {"/etc/nginx/nginx.conf", "r", "/etc/nginx/{,**}"},
                 {"/data/site/a.html", "r", "/data/site/{,**}"},
                 {"/tmp/x1", "w", "/tmp/{,**}"},
                 {"/usr/lib/postgresql/17/bin/postgres", "x", "/usr/lib/postgresql/*/bin/postgres"},
                 {"/usr/bin/python3.13", "x", "/usr/bin/python*"},
                 {"/opt/a/libz.so.1.3.1", "m", "/opt/a/libz.so.*"},
                 {"/proc/12/stat", "r", "/proc/*/stat"},
                 {"/run/nginx.pid", "w", "/run/nginx.pid"},
                 {"/etc/passwd", "r", "/etc/passwd"},
                 {"/etc/ssl/private/a.key", "r", "/etc/ssl/private/a.key"},
                 {"/home/ann/.netrc", "r", "/home/ann/.netrc"},
                 {"/dev/sda1", "r", "/dev/sda1"},
                 {"/srv/a b,{c/d", "r", "/srv/a?b??c/{,**}"}}) {
            CHECK(general_pattern({path, letters}) == pattern);
        }
    }

    TEST_CASE("a general filter allows a whole job or none of it") {
        const SeccompRule rule = filter_for({{{"fchown", "a start"}, {"mount", "a reload"}}});
        for (const char* call : {"chown", "fsmount", "openat2", "clone3", "futex_wake"}) {
            CHECK_MESSAGE(!rule.forbids(call), call);
        }
        for (const char* call : {"io_uring_setup", "setuid", "add_key", "bpf", "ptrace"}) {
            CHECK_MESSAGE(rule.forbids(call), call);
        }
        CHECK(rule.action_name() == "EPERM");
        CHECK_FALSE(filter_for({.calls = {}, .runs_any_code = true}).forbids("setuid"));
    }

    TEST_CASE("a unit's own filter is narrowed, with no kill and no reset") {
        const Policy policy =
            general_filter({.calls = {}, .allowed_now = Syscalls{"read", "keyctl"}}).value();
        CHECK(policy.origin.lines.size() == 2);
        CHECK(policy.origin.lines.back() == "SystemCallFilter=~keyctl:EPERM");
        CHECK_FALSE(general_filter({.calls = {}, .allowed_now = Syscalls{"read"}}));
    }

    TEST_CASE("no setting is proposed that takes what was used, or that loosens the unit") {
        Usage usage;
        const std::string blind = first_settings(usage);
        for (const char* key : {"PrivateNetwork", "ProcSubset", "SocketBindDeny"}) {
            CHECK_MESSAGE(!contains(blind, key), key);
        }
        Usage::Files& files = usage.files.emplace();
        CHECK_CONTAINS(first_settings(usage), "\nPrivateNetwork=yes\n");
        files.used = {"/dev/kvm", "/home/ann/a", "/proc/meminfo"};
        files.changed = {{"/var/lib/a/b/c", "a start"}, {"/run/a.pid", "a start"}};
        files.rules = {{"network inet", "a start"}};
        files.binds = {"tcp"};
        const std::string seen =
            first_settings(usage, {{{"ProtectProc", "noaccess"}, {"PrivateTmp", "yes"}}});
        for (const char* key :
             {"PrivateNetwork", "PrivateDevices", "ProcSubset", "ProtectProc", "PrivateTmp"}) {
            CHECK_MESSAGE(!contains(seen, key), key);
        }
        CHECK_CONTAINS(seen, "\nProtectHome=read-only\n");
        CHECK_CONTAINS(seen,
                       "\nRestrictAddressFamilies=AF_UNIX AF_INET AF_INET6\nSocketBindDeny=udp\n"
                       "ProtectSystem=strict\nReadWritePaths=-/run\nReadWritePaths=-/var/lib/a\n");
    }

    TEST_CASE("PrivateTmp= is not proposed where a temporary file may be shared") {
        Usage usage;
        Usage::Files& files = usage.files.emplace();
        files.used = {"/tmp/", "/tmp/no-such-scratch-file"};
        files.changed = {{"/tmp/no-such-scratch-file", "a start"}};
        CHECK_CONTAINS(first_settings(usage), "\nPrivateTmp=yes\n");
        CHECK_FALSE(contains(first_settings(usage), "ReadWritePaths"));
        files.used.insert("/var/tmp/theirs.conf");
        CHECK_FALSE(contains(first_settings(usage), "PrivateTmp"));
        CHECK_CONTAINS(first_settings(usage), "\nReadWritePaths=-/tmp\n");
    }

    TEST_CASE("a unit's own list of namespaces or of address families is not added to") {
        const auto offers = [](const std::string& key, const std::string& now) {
            return contains(first_settings({}, {{{key, now}}}), key);
        };
        CHECK(offers("RestrictNamespaces", "18446744073709551615"));
        CHECK_FALSE(offers("RestrictNamespaces", "131072"));
        CHECK(offers("RestrictAddressFamilies", "no"));
        CHECK_FALSE(offers("RestrictAddressFamilies", "no AF_PACKET"));
        // An allow list with nothing in it is RestrictAddressFamilies=none.
        CHECK_FALSE(offers("RestrictAddressFamilies", "yes"));
    }

    TEST_CASE("a widened rule allows all that the earlier one did") {
        const auto setting = [](const char* key, const char* value) {
            return SettingsRule{{{.key = key, .value = value, .place = ""}}};
        };
        SettingsRule settings = setting("ProtectSystem", "full");
        append(settings.settings, setting("NoExecPaths", "/a /b").settings);
        const EarlierPolicy earlier({{"", CapDropRule{0b0110}},
                                     {"", PidsMaxRule{90}},
                                     {"", profile_reading("/old")},
                                     {"", learned_domain("one", {{"etc_t:file read", ""}})},
                                     {"", settings}});
        CHECK(std::get<CapDropRule>(earlier.widen(CapDropRule{0b0011}).value()).dropped == 0b0010);
        CHECK(std::get<PidsMaxRule>(earlier.widen(PidsMaxRule{9}).value()).max == 90);
        const std::string text = source_of(earlier.widen(profile_reading("/new")).value())->text;
        CHECK_CONTAINS(text, "  /old r,");
        CHECK_CONTAINS(text, "  /new r,");
        CHECK_CONTAINS(source_of(earlier.widen(learned_domain("two", {})).value())->text,
                       "(allow two_t etc_t (file (getattr ioctl lock map open read)))");
        CHECK_FALSE(earlier.widen(NoNewPrivsRule{}));
        CHECK_FALSE(earlier.widen(setting("PrivateTmp", "yes")));
        CHECK_FALSE(earlier.widen(setting("ProtectSystem", "strict")));
        CHECK(earlier.widen(setting("ProtectSystem", "full")));
        CHECK(std::get<SettingsRule>(earlier.widen(setting("NoExecPaths", "/b /c")).value())
                  .settings.at(0)
                  .value == "/b");
    }
}
} // namespace stackrig::test
