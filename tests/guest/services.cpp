#include "host/journal.hpp"
#include "host/systemd.hpp"
#include "tests/support/support.hpp"

#include <unistd.h>

namespace stackrig::test {
namespace {

/// A running service, which is removed with this object.
class InstalledService {
public:
    InstalledService(std::string name, const std::string& lines) : name_(std::move(name)) {
        write_durably(file(), "[Unit]\nDefaultDependencies=no\n[Service]\n" + lines + "\n");
        shell("systemctl start " + name_);
    }
    ~InstalledService() {
        run({{"sh", "-c", R"(systemctl kill -s KILL "$0"; systemctl stop "$0"; rm -r "$1" "$1.d"
                             systemctl daemon-reload; systemctl reset-failed)",
              name_, file()}});
    }
    InstalledService(const InstalledService&) = delete;
    InstalledService& operator=(const InstalledService&) = delete;

    void install(const std::string& drop_in, const std::string& lines) const {
        fs::create_directories(file() + ".d");
        write_durably(file() + ".d/" + drop_in, "[Service]\n" + lines + "\n");
        shell("systemctl daemon-reload; systemctl restart " + name_);
    }
    [[nodiscard]] std::string state() const {
        return Systemd::connection().property(name_ + ".service", "Unit", "ActiveState");
    }

private:
    [[nodiscard]] std::string file() const { return "/etc/systemd/system/" + name_ + ".service"; }

    std::string name_;
};

/// Like Redis, it tries to save at each SIGTERM, and goes on running if it cannot. It logs each
/// start and each save, so a start with no save after it is lost data.
struct Saver {
    explicit Saver(const std::string& save)
        : service("saver",
                  "Type=exec\nTimeoutStopSec=infinity\nKillMode=mixed\nExecStart=/bin/sh " +
                      scratch.write("saver.sh", fmt::format(R"(cd {}
                        echo start >>log
                        trap '{} && echo saved >>log && exit 0' TERM
                        exec 3<>idle
                        while :; do read -r line <&3; done)",
                                                            made(), save))) {}

    [[nodiscard]] std::string made() const {
        shell("mkfifo " + scratch / "idle");
        return scratch / "";
    }
    [[nodiscard]] Strings check(const std::string& policy) const {
        return {"--unit=saver", "--workload=true", "--cause-time=0", "--policy", policy};
    }
    void require_nothing_lost() const {
        CHECK(service.state() == "active");
        const std::string log = join(split(read_file(scratch / "log").value()), " ");
        CHECK_MESSAGE(!contains(log, "start start"), log);
        CHECK(unfinished_steps() == 0);
    }

    Scratch scratch;
    InstalledService service;
};

void check_relief(const Saver& saver, const std::string& policy, const std::string& relief) {
    const Measured run = measured("check", saver.check(policy));
    CHECK_MESSAGE(run.outcomes() == "hangs", run.view);
    CHECK_CONTAINS(run.only().trials.at(0).detail, "did not stop until the rig had " + relief);
    saver.require_nothing_lost();
}

} // namespace

TEST_SUITE("imports") {

    TEST_CASE("services: a drop-in has the precedence that its name will give it under /etc") {
        const Scratch scratch;
        const InstalledService demo("demo", "Type=exec\nExecStart=/bin/sleep infinity");
        demo.install("50-local.conf", "NoNewPrivileges=no");
        const std::string before = host_state();
        const auto outcome = [&](const std::string& name) {
            return measured("check", {"--unit=demo", "--workload=true", "--policy",
                                      scratch.write(name, "[Service]\nNoNewPrivileges=yes")})
                .outcomes();
        };
        CHECK(outcome("10-harden.conf") == "not-landed");
        CHECK(outcome("demo.service") == "not-landed");
        CHECK(outcome("50-local.conf") == "works");
        CHECK(outcome("90-harden.conf") == "works");
        CHECK(host_state() == before);
    }

    TEST_CASE("services: a failed set-up names what is missing") {
        const Scratch scratch;
        for (const auto& [line, named] : {std::pair{"User=no-such-user", "User=no-such-user"},
                                          {"Group=no-such-group", "Group=no-such-group"},
                                          {"ReadWritePaths=/no/such/path", "/no/such/path"}}) {
            const Measured run = measured(
                "check", {"--policy", scratch.write("a.conf", std::string("[Service]\n") + line),
                          "--", "true"});
            CHECK(run.outcomes() == "rejected");
            CHECK_CONTAINS(run.only().trials.at(0).detail, named);
            CHECK_CONTAINS(run.view.substr(0, run.view.find("\n\n")), named);
        }
    }

    TEST_CASE("services: a setting that hides the rig's directories is not failed for that") {
        const Scratch scratch;
        const std::string policy =
            scratch.write("a.conf", "[Service]\nPrivateTmp=yes\nNoNewPrivileges=yes");
        for (const Strings& engine :
             {Strings{"--", "true"}, {"--engine=bwrap", "--route=launch"}}) {
            Command command = rig_command({"check", "--policy", policy});
            append(command.words, engine);
            command.words.insert(command.words.begin(),
                                 {"env", "STACKRIG_STATE_DIR=" + scratch / "state"});
            command.directory = scratch / "";
            const Finished check = run(command, Seconds{600});
            CHECK_MESSAGE(check.ok(), (check.out + check.err));
        }
    }

    TEST_CASE("services: a simple service whose exec is refused breaks") {
        const Scratch scratch;
        fs::copy_file("/bin/sleep", scratch / "sleep");
        const InstalledService demo("demo", "ExecStart=" + scratch / "sleep" + " infinity");
        const Measured run =
            measured("check", {"--unit=demo", "--workload=true", "--cause-time=0", "--policy",
                               scratch.write("a.conf", "[Service]\nPrivateTmp=yes")});
        CHECK(run.outcomes() == "breaks");
        CHECK_CONTAINS(run.only().trials.at(0).detail, "cannot execute the program");
        CHECK(demo.state() == "active");
    }
}

// These wait out a stop that never ends, several times over.
TEST_SUITE("apparmor") {

    TEST_CASE(
        "stuck: a service that cannot save under the rig's profile saves once that is lifted") {
        const Saver saver("echo data >dump");
        const std::string before = host_state();
        check_relief(saver,
                     saver.scratch.write("no-save.apparmor",
                                         "profile no-save flags=(attach_disconnected) {\n"
                                         "file, signal, unix, capability,\ndeny /**/dump w,\n}"),
                     "unloaded the AppArmor profile no-save");
        CHECK(host_state() == before);
    }

    TEST_CASE("stuck: a service that cannot fork to save does so once the rig's limit is raised") {
        const Saver saver("command eval \"(echo data >dump)\"");
        check_relief(saver, saver.scratch.write("p.toml", "pids-max.max = 1"), "raised its limit");
    }

    TEST_CASE("stuck: a service that cannot be helped is left alive, and Ctrl-C ends the wait") {
        const Saver saver("{ test -e may-stop || chroot / true; }");
        Strings arguments =
            saver.check(saver.scratch.write("p.toml", "cap-drop.drop = ['sys_chroot']"));
        arguments.insert(arguments.begin(), "check");
        const Fd errors = memory_file();
        Child rig(becoming(rig_command(arguments), {.err = errors.get()}));
        const fs::path said = proc_path(getpid()) / "fd" / std::to_string(errors.get());
        await([&] { return contains(read_or_empty(said), "has not stopped yet"); });
        rig.process().signal(SIGINT);
        CHECK(rig.wait(after(Seconds{60})).value().code == 4);
        CHECK_CONTAINS(read_from_start(errors), "saver.service is stuck");
        CHECK(saver.service.state() == "deactivating");

        saver.scratch.write("may-stop", "");
        shell("systemctl kill saver");
        CHECK(run_rig({"restore"}).ok());
        await([&] { return read_file(saver.scratch / "log").value().ends_with("start\n"); });
        saver.require_nothing_lost();
    }
}

TEST_SUITE("selinux") {

    TEST_CASE(
        "stuck: a service that cannot save in the rig's domain saves once that is permissive") {
        const Saver saver("head -c0 /etc/shadow");
        check_relief(saver,
                     saver.scratch.write(
                         "p.toml", "selinux.context = 'system_u:system_r:stackrig_engine_t:s0'"),
                     "made the SELinux domain stackrig_engine_t permissive");
    }
}
} // namespace stackrig::test
