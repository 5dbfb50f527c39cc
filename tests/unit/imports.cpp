#include "layers/capabilities.hpp"
#include "layers/seccomp_demand.hpp"
#include "policies/policy_file.hpp"
#include "runners/placement.hpp"
#include "tests/support/support.hpp"

#include <algorithm>
#include <sched.h>

namespace stackrig::test {
namespace {

/// Every rule of a file, as text to compare.
std::string imported(const std::string& name, const std::string& text) {
    std::string tables;
    for (const Policy& policy : parse_any_policy({name, text}).policies) {
        const LsmSource* source = source_of(policy.rule);
        tables += policy_table(policy.rule) + (source == nullptr ? "" : source->text);
    }
    return tables;
}

std::string service(const std::string& lines) {
    return imported("a.conf", "[Service]\n" + lines);
}

std::string import_error(const std::string& name, const std::string& text) {
    return refusal([&] { imported(name, text); });
}

SeccompRule filter_in(const std::string& file) {
    return std::get<SeccompRule>(load_policies({file}).policies.at(0).rule);
}

const Call& native_call(const std::string& name) {
    return *std::ranges::find(host_calls(), name, &Call::name);
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a unit as people save it reads as the clean one does") {
        CHECK(
            imported("a.conf",
                     "\xEF\xBB\xBF# caf\xE9\r\n[Unit]\r\nDescription=x\r\n[Service]\r\n"
                     "SystemCallFilter=~mount \\\r\n; between\r\n   reboot\r\n"
                     "  NoNewPrivileges = no\r\nNoNewPrivileges=On\r\nTasksMax=1\r\nTasksMax=9\r\n"
                     "CapabilityBoundingSet=Cap_Chown\r\nCapabilityBoundingSet=\"cap_kill\"\r\n"
                     "SystemCallFilter=~mount") ==
            service("SystemCallFilter=~mount reboot\nCapabilityBoundingSet=CAP_CHOWN CAP_KILL\n"
                    "NoNewPrivileges=yes\nTasksMax=9\n"));
        const PolicyFile file = parse_any_policy(
            {"a.conf", "[Service]\nSystemCallFilter=~mount s390_runtime_instr newer\n"
                       "CapabilityBoundingSet=chown"});
        CHECK_CONTAINS(join(file.warnings, "\n"), "newer, s390_runtime_instr");
        CHECK_CONTAINS(join(file.warnings, "\n"), "a.conf:3: systemd would ignore 'chown'");
    }

    TEST_CASE("lists merge, invert and reset as systemd has them do") {
        CHECK(service("SystemCallFilter=~mount reboot\nSystemCallFilter=mount") ==
              service("SystemCallFilter=~reboot"));
        CHECK(service("SystemCallFilter=~mount:kill\nSystemCallFilter=~mount:EPERM") ==
              service("SystemCallFilter=~mount:EPERM"));
        CHECK(service("SystemCallFilter=read\nSystemCallFilter=\nSystemCallFilter=~reboot") ==
              service("SystemCallFilter=~reboot"));
        CHECK(
            service("CapabilityBoundingSet=CAP_CHOWN CAP_KILL\nCapabilityBoundingSet=~CAP_KILL") ==
            "[cap-drop]\nkeep = [\"CAP_CHOWN\"]\n");
        CHECK(service("CapabilityBoundingSet=CAP_KILL\nCapabilityBoundingSet=") ==
              "[cap-drop]\nkeep = []\n");
        CHECK_CONTAINS(
            import_error("a.conf", "[Service]\nCapabilityBoundingSet=\nCapabilityBoundingSet=~"),
            "hardens nothing");
    }

    TEST_CASE("what systemd or Docker would skip in silence is refused, with its line") {
        for (const auto& [line, part] :
             {std::pair{"NoNewPrivileges=yes # why", "a line of its own"},
              {"SystemCallFilter=@system-servic", "'@system-service'"},
              {"CapabilityBoundingSet=CAP_SYS_ADMN", "'CAP_SYS_ADMIN'"},
              {"SystemCallFilter=read:EPERM", "allow list"},
              {"ProtectSystem=strict \\ ", "backslash"},
              {"[Servce]", "'Service'"},
              {"TasksMax=lots", "a number"}}) {
            const std::string error = import_error("a.conf", std::string("[Service]\n\n") + line);
            CHECK_CONTAINS(error, "a.conf:3: ");
            CHECK_CONTAINS(error, part);
        }
        CHECK_CONTAINS(import_error("a.conf", "[Unit]\nNoNewPrivileges=yes"),
                       "move it to [Service]");
        CHECK_CONTAINS(
            import_error("p.json", "{\"defaultAction\": \"SCMP_ACT_ERRNO\",\n\"syscals\": []}"),
            "p.json:2: unknown key 'syscals'; did you mean 'syscalls'");
        CHECK_CONTAINS(import_error("p.json", "{\n\"a\": 1,\n}"), "p.json:3: ");
        CHECK_CONTAINS(import_error("p.json", "{}"), "sets nothing");
        CHECK_CONTAINS(import_error("p", "# c\nprofile p {\n  /a r,\n"), "p:2: ");
        CHECK_CONTAINS(import_error("m.cil", "\n(type a_t"), "m.cil:2: ");
    }

    TEST_CASE("TOML that trips its library up is refused like any other") {
        for (const char* text : {"[=", "a = [1,}", "caf\u00e9 = 1"}) {
            CHECK_CONTAINS(import_error("p.toml", text), "p.toml:1: ");
        }
    }

    TEST_CASE("a setting that a scope would ignore is not taken for applied") {
        const Policy policy =
            parse_any_policy({"a.conf", "[Scope]\nMemoryMax=1G\nProtectHome=yes"}).policies.at(0);
        const Route scope = unit_route("a-.scope");
        CHECK_CONTAINS(runner_supports({policy, scope, Runner::systemd}).error(),
                       "not applied: ProtectHome (from a.conf:3)");
    }

    TEST_CASE("files past a limit are refused") {
        CHECK_CONTAINS(import_error("p.json", std::string(100000, '[')), "128 deep");
        CHECK_CONTAINS(import_error("m.cil", std::string(100000, '(')), "64 deep");
        CHECK_CONTAINS(import_error("a.service", std::string(5U << 20U, '#')), "4 MiB");
        CHECK_CONTAINS(import_error("a.service", std::string("\xFF\xFE[\0", 4)), "UTF-16");
    }

    TEST_CASE("a Docker profile follows arguments and the bounding set, however it was saved") {
        const std::string text = read_input(docker_profile);
        CHECK(imported("p", "\xEF\xBB\xBF// ours\n" + replace_all(text, "\n", "\r\n")) ==
              imported("p.json", text));
        const SeccompRule rule = filter_in(docker_profile);
        const Filter plain = compile_filter(rule, 0);
        const Filter admin = compile_filter(rule, *capability_named("sys_admin"));
        CHECK(is_refused(plain, native_call("mount"), {}));
        CHECK_FALSE(is_refused(admin, native_call("mount"), {}));
        CHECK(is_refused(plain, native_call("clone"), {CLONE_NEWUSER}));
        CHECK_FALSE(is_refused(plain, native_call("clone"), {CLONE_VM}));
        CHECK_FALSE(is_refused(admin, native_call("clone"), {CLONE_NEWUSER}));
    }

    TEST_CASE("a filter that lacks only a profile's rule on an argument does not carry it") {
        const Scratch scratch;
        const SeccompRule rule = filter_in(docker_profile);
        const auto carries = [&](const SeccompRule& loaded) {
            const Filter filter = compile_filter(loaded, 0);
            return Demand::of(rule, 0).is_met_by(
                {std::make_shared<SeenFilter>(SeenFilter{filter, refused_by(filter)})});
        };
        CHECK(carries(rule));
        // CLONE_NEWPID, in the place of CLONE_NEWUSER.
        CHECK_FALSE(carries(filter_in(scratch.write(
            "p.json", replace_all(read_input(docker_profile), "268435456", "536870912")))));
    }

    TEST_CASE("profiles and domains are found, and a unit's label takes the file's text") {
        const Scratch scratch;
        const std::string profile = scratch.write(
            "usr.bin.a",
            "abi <abi/3.0>,\n#include <tunables/global>\n"
            "@{x} = /a/{b,c}\nprofile a /usr/{bin,sbin}/a flags=(complain, attach_disconnected) {\n"
            "  /b/{c,d} r, # }\n  profile child {\n  }\n}\n");
        const auto policies =
            load_policies({scratch.write("a.conf", "[Service]\nAppArmorProfile=-a"), profile})
                .policies;
        REQUIRE(policies.size() == 1);
        CHECK(source_of(policies[0].rule)->attaches);
        CHECK_CONTAINS(
            imported("m.cil", "(type f_t) (roletype object_r f_t) ; (type no_t)\n"
                              "(type d_t) (typeattributeset domain (d_t))"),
            "[selinux]\ncontext = \"system_u:system_r:d_t:s0\"\nfile = \"m.cil\"\n(type f_t)");
    }

    TEST_CASE(
        "a unit and its drop-ins merge in systemd's order only when they are checked together") {
        const Scratch scratch;
        fs::create_directory(scratch / "a.service.d");
        const Strings files{scratch.write("a.service.d/z.conf", "[Service]\nTasksMax=3"),
                            scratch.write("a.service", "[Service]\nTasksMax=1"),
                            scratch.write("a.service.d/b.conf", "[Service]\nTasksMax=2")};
        CHECK(load_policies(files).policies.size() == 3);
        const auto merged = load_policies(files, PolicyUse::together).policies;
        REQUIRE(merged.size() == 1);
        CHECK(std::get<PidsMaxRule>(merged[0].rule).max == 3);
        CHECK(merged[0].origin.unit == "a.service");
    }
}
} // namespace stackrig::test
