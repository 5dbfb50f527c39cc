#include "tests/support/exposure.hpp"

#include "host/embedded.hpp"
#include "host/systemd.hpp"
#include "trials/exposure/program.hpp"

namespace stackrig::test {
namespace {

/// Settings that the rig reads back, none of which hides what another protects.
const Strings checked_settings{"ProtectSystem=strict",
                               "ProtectHome=yes",
                               "PrivateTmp=yes",
                               "PrivateDevices=yes",
                               "PrivateNetwork=yes",
                               "ProtectKernelTunables=yes",
                               "ProtectKernelModules=yes",
                               "ProtectKernelLogs=yes",
                               "ProtectControlGroups=yes",
                               "ProtectProc=invisible",
                               "RestrictAddressFamilies=AF_UNIX",
                               "RestrictNamespaces=yes",
                               "MemoryDenyWriteExecute=yes",
                               "SystemCallArchitectures=native",
                               "User=nobody",
                               "Group=nogroup",
                               "ReadOnlyPaths=/var/log",
                               "InaccessiblePaths=/opt",
                               "NoExecPaths=/srv",
                               "PrivateMounts=yes",
                               "ProtectHostname=yes",
                               "ProtectClock=yes",
                               "LockPersonality=yes",
                               "RestrictRealtime=yes",
                               "RestrictSUIDSGID=yes",
                               "SocketBindDeny=any"};

Measured check_settings(const Strings& lines, const Strings& engine = {"--", "true"}) {
    const Scratch scratch;
    fs::current_path("/");
    Strings flags{"--cause-time=0", "--policy",
                  scratch.write("a.conf", "[Service]\n" + join(lines, "\n"))};
    append(flags, engine);
    return measured("check", flags);
}

std::string key_of(const std::string& line) {
    return line.substr(0, line.find('='));
}

std::string primitives_that_are(Answer answer, const Measured& run) {
    return join(probes_that_are(answer, ProbeKind::primitive, Side::sandbox, run), " ");
}

/// The probe as a file, with its arguments.
Strings probe_in_file(const Scratch& scratch) {
    fs::create_directory(scratch / "bin");
    Strings words{install_probe(scratch / "")};
    append(words, probe_arguments({}));
    return words;
}

} // namespace

TEST_SUITE("exposure") {

    TEST_CASE("[short] each of a unit's settings is read back, and has a row of its own") {
        const Measured run = check_settings(checked_settings);
        CHECK_MESSAGE(run.exit == 0, run.view);
        for (const std::string& line : checked_settings) {
            CHECK_CONTAINS(setting_rows(run), key_of(line) + " works");
        }
        CHECK(answer_of(run, Side::engine, "executable_memory") ==
              "open -> closed by MemoryDenyWriteExecute");
    }

    TEST_CASE("the settings that give a path back land too, and one with no check is unverified") {
        const Measured run = check_settings(
            {"ReadOnlyPaths=/var", "ReadWritePaths=/var/lib", "NoExecPaths=/var",
             "ExecPaths=/var/lib", "ProtectHome=read-only", "ProcSubset=pid", "UMask=0077"});
        // A path that is given back is as it was with no stack.
        CHECK_MESSAGE(setting_rows(run) ==
                          "ReadOnlyPaths works, ReadWritePaths already, NoExecPaths works, "
                          "ExecPaths already, "
                          "ProtectHome works, ProcSubset works, UMask unverified",
                      run.view);
    }

    TEST_CASE("ProtectSystem= on docker.service misses the container") {
        // Under the setting, what dockerd mounts is hidden from containerd, so an overlay breaks.
        const fs::path config = "/etc/docker/daemon.json";
        const std::string original = read_input(config);
        write_durably(config, R"({"storage-driver": "vfs", "data-root": "/var/lib/docker-vfs"})");
        shell("systemctl restart docker");
        const Measured run = check_settings({"ProtectSystem=full", "MemoryDenyWriteExecute=yes"},
                                            {"--engine=docker", "--route=docker.service"});
        write_durably(config, original);
        shell("systemctl reset-failed docker; systemctl restart docker");
        CHECK_MESSAGE(setting_rows(run) ==
                          "ProtectSystem not-landed, MemoryDenyWriteExecute not-landed",
                      run.view);
        CHECK(run.exit == 1);
    }

    TEST_CASE("the primitives of a unit are those that were measured with stock tools") {
        const auto closed_under = [](const std::string& line) {
            const Measured run = check_settings({line});
            CHECK(primitives_that_are(Answer::unknown, run) == "");
            CHECK(primitives_that_are(Answer::absent, run) == "cgroup_v1_release_agent_w");
            return primitives_that_are(Answer::closed, run);
        };
        const Measured root = measured("probe", {"--runner=direct", "--", "true"});
        CHECK(split(primitives_that_are(Answer::open, root)).size() == 13);
        CHECK(primitives_that_are(Answer::absent, root) == "cgroup_v1_release_agent_w");
        CHECK(closed_under("NoNewPrivileges=yes") == "");
        // Root owns /dev/userfaultfd, and needs no capability to open it.
        CHECK(closed_under("PrivateUsers=yes") == "bpf perf_event_open");
        CHECK(closed_under("CapabilityBoundingSet=") == "bpf perf_event_open mount_tmpfs");
        CHECK(closed_under("SystemCallFilter=@system-service") ==
              "bpf perf_event_open ptrace_traceme mount_tmpfs");
    }

    TEST_CASE("the primitives of a sandbox are those that were measured with stock tools") {
        const Scratch scratch;
        const auto open_in = [](const std::string& engine) {
            return primitives_that_are(Answer::open, measured("probe", {"--engine", engine}));
        };
        CHECK(split(open_in("docker-privileged")).size() == 13);
        CHECK(open_in(scratch.write(
                  "user.toml",
                  replace_all(
                      std::string(embedded_files().at("engines/shipped/docker-privileged.toml")),
                      R"("--privileged",)", R"("--privileged", "--user=1000",)"))) ==
              "io_uring_setup unprivileged_userns_clone keyctl_add_key ptrace_traceme clone3 "
              "dev_fuse dev_net_tun");
        CHECK(open_in("bwrap") == "io_uring_setup unprivileged_userns_clone keyctl_add_key "
                                  "ptrace_traceme mount_tmpfs clone3 proc_sys_kernel_printk_w");
        CHECK(open_in("gvisor") ==
              "unprivileged_userns_clone ptrace_traceme clone3 dev_fuse dev_net_tun");
        CHECK(open_in("docker") == "ptrace_traceme");
    }

    TEST_CASE("a short deny list opens primitives that Docker's own profile closes") {
        const Scratch scratch;
        const Measured replaced = measured(
            "check", {"--engine=docker", "--route=flags", "--cause-time=0", "--policy",
                      scratch.write("p.toml", "seccomp.deny = ['unshare', 'bpf', 'reboot']")});
        CHECK(replaced.outcomes() == "weakens");
        // The list leaves clone open, but docker-default refuses it a user namespace.
        CHECK(primitives_that_are(Answer::open, replaced) ==
              "io_uring_setup keyctl_add_key ptrace_traceme clone3");
    }

    TEST_CASE("a stand-in for a service answers as the probe does in that unit") {
        const Scratch scratch;
        const std::string hardened = "User=nobody\nProtectSystem=strict\nPrivateDevices=yes\n"
                                     "ProtectHome=yes\nSystemCallFilter=@system-service\n"
                                     "AppArmorProfile=docker-default";
        shell(docker_works);
        const Strings probe = probe_in_file(scratch);
        for (const std::string& lines : {std::string(), hardened}) {
            fs::remove(scratch / "answers");
            write_durably(runtime_units / "probed.service",
                          fmt::format("[Service]\n{}\nStandardOutput=append:{}\nExecStartPre={}\n"
                                      "ExecStart=/bin/sleep 3600",
                                      lines, scratch / "answers", join(probe, " ")));
            shell("systemctl daemon-reload && systemctl start probed");
            Observations real = parse_observations(read_input(scratch / "answers"), {});
            hold_against_host(real, {parse_observations(run(probe_command({"leak"})).out, {})},
                              true);
            const Measured copied = measured("probe", {"--unit=probed", "--workload=true"});
            shell("systemctl stop probed");
            REQUIRE_MESSAGE(exposure_of(copied).size() > 90, copied.view);
            CHECK(answer_of(copied, Side::engine, "bpf") == (lines.empty() ? "open" : "closed"));
            for (const Exposure& each : exposure_of(copied)) {
                CHECK_MESSAGE(word_for(each.before.answer) ==
                                  word_for(observation_of(real, each.probe).answer),
                              each.probe);
            }
        }
        fs::remove(runtime_units / "probed.service");
    }

    TEST_CASE("100 probes as unconfined root leave the host as it was") {
        const Scratch scratch;
        // dockerd removes earlier containers' files from /run/docker/netns in its own time.
        const auto state = [] {
            return host_state() + shell(R"(
                cut -d' ' -f1 /proc/modules
                cat /proc/self/mountinfo /proc/swaps /proc/sysvipc/* /proc/sys/kernel/tainted
                cut -c41- /proc/keys
                sysctl -a 2>/dev/null | grep -Ev 'random|-(nr|state) |ns_last_pid|pty.nr|_count|fs.quota|perf_event_max_sample'
                lsns -no TYPE,NS | sort
                ip -o link; ip -o address | cut -d'\' -f1; ip route; ss -Hlntu | sort
                find /sys/fs/cgroup -type d | sort
                find / /tmp /run /dev /dev/shm -xdev \( -path /var/log -o -path /run/log -o \
                    -path /run/systemd -o -path /run/docker/netns \) -prune -o \
                    \( -type d -o -type c \) -printf '%p %m\n' -o \
                    -printf '%p %m %s %T@\n' | sort -u
                pgrep stackrig-probe; true)");
        };
        // As on any other host, it may load no module.
        Strings probe = probe_in_file(scratch);
        std::erase(probe, "--load-modules");
        // The tools that read the state load modules of their own.
        state();
        const std::string before = state();
        const std::string output =
            run_or_throw({{"sh", "-c", "seq 100 | xargs -n 1 sh -c \"$0\"",
                           shell_line(probe) + " | grep -c 'host write_etc open'"}},
                         Seconds{1800});
        const std::string after = state();
        CHECK(split(output) == Strings(100, "1"));
        CHECK(shell(fmt::format("diff {} {}; true", scratch.write("before", before),
                                scratch.write("after", after))) == "");
    }
}
} // namespace stackrig::test
