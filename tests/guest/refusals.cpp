// What real services are refused, and what an audit sees of them, under settings written by hand.
#include "host/systemd.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

const std::string usual_lines = R"([Service]
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=yes
PrivateTmp=yes
PrivateDevices=yes
ProtectKernelModules=yes
ProtectControlGroups=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
TasksMax=256
)";

Measured check_unit(const std::string& unit, const std::string& workload,
                    const std::string& lines) {
    const Scratch scratch;
    fs::current_path("/");
    shell("systemctl start " + unit);
    const Measured run =
        measured("check", {"--unit", unit, "--workload", workload, "--cause-time=0", "--policy",
                           scratch.write("hardening.conf", lines)});
    shell("systemctl stop " + unit);
    return run;
}

/// A unit that lasts as long as this object.
class OwnUnit : Uncopyable {
public:
    explicit OwnUnit(const std::string& lines) { start_with(lines); }
    ~OwnUnit() { run({{"sh", "-c", "systemctl stop own; rm /run/systemd/system/own.service"}}); }

    static void start_with(const std::string& lines) {
        write_durably(runtime_units / "own.service", "[Service]\nType=exec\n" + lines);
        shell("systemctl daemon-reload && systemctl reset-failed && systemctl restart own");
    }
};

} // namespace

TEST_SUITE("refusals") {

    TEST_CASE("nginx and Redis pass under drop-ins that refuse them nothing") {
        const Measured nginx = check_unit(
            "nginx", "curl -fsS localhost",
            usual_lines +
                "ReadWritePaths=/run /var/log/nginx /var/lib/nginx\nCapabilityBoundingSet="
                "CAP_CHOWN CAP_DAC_OVERRIDE CAP_NET_BIND_SERVICE CAP_SETGID CAP_SETUID CAP_KILL");
        CHECK_MESSAGE(nginx.exit == 0, nginx.view);
        const Measured redis =
            check_unit("redis-server", "redis-cli set a b && redis-cli save",
                       "[Service]\nTasksMax=64\nSystemCallFilter=~@resources:EPERM @mount:EPERM\n"
                       "SystemCallFilter=prlimit64\nInaccessiblePaths=/boot /var/log/nginx");
        CHECK_MESSAGE(redis.exit == 0, redis.view);
    }

    TEST_CASE("a service that shrugs off a refusal or a hidden file degrades") {
        const OwnUnit unit(
            "ExecStart=/usr/bin/perl -e 'unlink \"/run/own\"; open F, \">/run/own\"; "
            "chown 0, 1, \"/run/own\"; open G, \"/proc/meminfo\"; sleep'");
        const auto said = [](const std::string& line) {
            const Measured run = check_unit("own", "true", "[Service]\n" + line);
            CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
            return join(split(run.view), " ");
        };
        CHECK_CONTAINS(said("CapabilityBoundingSet="), "perl's chown of /run/own is now refused");
        CHECK_CONTAINS(said("ProcSubset=pid"), "/proc/meminfo is now refused (a mount hides it)");
        fs::remove("/run/own");
    }

    TEST_CASE("a child that an engine forks and kills in its set-up is no death") {
        const Scratch scratch;
        const std::string engine = scratch.engine(R"(
            case $(umask) in 0077) (while :; do :; done) & kill -KILL $!; wait; esac; exec "$@")");
        const Measured run = measured("check", {"--engine", engine, "--policy",
                                                scratch.write("a.conf", "[Service]\nUMask=0077")});
        CHECK_MESSAGE(run.exit == 0, run.view);
    }

    TEST_CASE("fallbacks leaves the host's cgroups with the options that they had") {
        const Scratch scratch;
        const std::string options = "findmnt -no OPTIONS /sys/fs/cgroup";
        const std::string before = shell(options);
        REQUIRE(contains(before, "nsdelegate"));
        const Measured run =
            measured("fallbacks", {"--engine", scratch.engine(R"(unshare -C true && own=-C
            exec unshare -m $own /bin/sh -c 'mount -t cgroup2 none /mnt; exec "$@"' - "$@")")});
        CHECK_CONTAINS(run.view, "without cgroup-namespaces");
        CHECK(shell(options) == before);
    }

    TEST_CASE("[short] an audit of a service notices each setting that is taken away") {
        const Scratch scratch;
        const std::string lines =
            "ExecStart=/bin/sleep infinity\nUser=nobody\nProtectSystem=strict\n"
            "NoExecPaths=/var\nProtectProc=invisible\nDevicePolicy=closed\n"
            "MemoryMax=1G\nMemoryDenyWriteExecute=yes\n";
        const OwnUnit unit(lines);
        const Strings audit{"inspect", "--unit=own", "--filters"};
        REQUIRE(run_rig(with(audit, {"--json", scratch / "known.json"})).ok());
        for (const auto& [line, exit] : {std::pair{"", 0},
                                         {"NoExecPaths=", 1},
                                         {"ProtectProc=default", 1},
                                         {"DevicePolicy=auto", 1},
                                         {"MemoryMax=2G", 1}}) {
            OwnUnit::start_with(lines + line);
            const Finished done = run_rig(with(audit, {"--expect", scratch / "known.json"}));
            CHECK_MESSAGE(done.exit->code == exit, line, done.out);
        }
        OwnUnit::start_with(lines + "MemoryDenyWriteExecute=no");
        CHECK_FALSE(run_rig(with(audit, {"--expect", scratch / "known.json"})).ok());
    }
}
} // namespace stackrig::test
