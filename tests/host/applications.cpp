// The application of a config.json, which needs no daemon.
#include "engines/json_fields.hpp"
#include "engines/rootfs.hpp"
#include "policies/document.hpp"
#include "results/json.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// A bundle with runc's own config.json, a root of its own, and the directory `data` on /data.
class OwnBundle {
public:
    OwnBundle() {
        make_rootfs(scratch / "rootfs");
        spec_ = shell("cd " + shell_quote(scratch / "") +
                      " && mkdir data rootfs/data && runc spec && cat config.json");
    }

    [[nodiscard]] Measured check(const std::string& script, const Strings& fields = {},
                                 const Strings& flags = {}) const {
        const Strings own{
            "/process/args=" + toml_list({"sh", "-c", script}),
            R"(/mounts/-={"destination": "/data", "source": "data", "options": ["bind"]})"};
        return measured("check", with({"--cause-time=" + std::to_string(cause_time), "--policy",
                                       scratch.write("config.json",
                                                     with_json_fields(spec_, with(own, fields)))},
                                      flags));
    }

    Scratch scratch;
    int cause_time = 0;

private:
    std::string spec_;
};

std::string last_line_of(const Measured& run) {
    return split(run.view, "\n").back();
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("a job's peak of tasks is that of its work") {
        const Measured run = OwnBundle().check("for n in $(seq 30); do sleep 1 & done; wait",
                                               {R"(/linux/resources/pids={"limit": 100})"});
        CHECK_CONTAINS(last_line_of(run), "tasks peaked at 31 of 100");
    }

    TEST_CASE("a job passes by its exit status, and writes neither its root nor its data") {
        const OwnBundle bundle;
        const std::string before = host_state();
        const Measured run = bundle.check("echo new >/data/file");
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK_CONTAINS(last_line_of(run), "is a job");
        CHECK(fs::is_empty(bundle.scratch / "data"));
        CHECK(host_state() == before);
    }

    TEST_CASE("an application that its own file breaks fails, and only its fields pass") {
        const OwnBundle bundle;
        const Measured run = bundle.check("chown 5 /data");
        CHECK_MESSAGE(run.exit == 1, run.view);
        CHECK_CONTAINS(run.outcomes(), "breaks");
        const Measured fields = bundle.check("chown 5 /data", {}, {"--fields-only"});
        CHECK_MESSAGE(fields.exit == 0, fields.view);
        CHECK_CONTAINS(last_line_of(fields), "the application was not run");
    }

    TEST_CASE("an application is started over its data, and what it shrugs off there degrades it") {
        const Measured run =
            OwnBundle().check("[ ! -e /data/old ] || mkdir /var/cache; : >/data/old");
        CHECK_MESSAGE(contains(run.outcomes(), "degrades"), run.view);
    }

    TEST_CASE("a file that a mask hides is missed, however it is named and wherever the mask is") {
        const OwnBundle bundle;
        fs::create_directory(bundle.scratch / "data/conf");
        bundle.scratch.write("data/conf/file", "");
        const auto outcomes = [&](const std::string& mask, const std::string& look) {
            return bundle.check(look + "; true", {"/linux/maskedPaths/-=" + toml_quote(mask)})
                .outcomes();
        };
        CHECK_CONTAINS(outcomes("/data", "test -e /data/conf/file"), "degrades");
        CHECK_CONTAINS(outcomes("/data/conf", "cd /data; test -e conf/file"), "degrades");
        CHECK_FALSE(contains(outcomes("/data/conf", "cd /data; test -e conf/none"), "degrades"));
    }

    TEST_CASE("a copy has the mounts below its data, with their options, and writes none of them") {
        const OwnBundle bundle;
        const std::string disk = bundle.scratch / "data/disk";
        shell("mkdir " + disk + " && mount -t tmpfs -o noexec,uid=7,mode=755 none " + disk +
              " && cp $(command -v busybox) " + disk + "/true");
        const auto at_mnt = [](const char* option) {
            return fmt::format(R"(/mounts/-={{"destination": "/mnt", "source": "data",
                                             "options": ["rbind", "{}"]}})",
                               option);
        };
        const std::string user = R"(/process/user={"uid": 7, "gid": 7})";
        CHECK(bundle.check(": >/mnt/disk/new", {at_mnt("rw"), user}).exit == 0);
        CHECK(bundle.check("/mnt/disk/true", {at_mnt("rw")}).exit == 3);
        const Measured run = bundle.check(": >/mnt/disk/new", {at_mnt("ro"), user});
        CHECK(run.exit == 1);
        CHECK_CONTAINS(join(split(run.view), " "), "/mnt/disk mounted without ro");
        CHECK_FALSE(is_present(disk + "/new"));
        shell("umount " + disk + " && rm -r " + bundle.scratch / "data");
        CHECK(bundle.check("true").exit == 3);
    }

    TEST_CASE("a copy writes no mount below its data that reports no size") {
        const OwnBundle bundle;
        const std::string disk = bundle.scratch / "data/disk";
        shell("mkdir " + disk + " && mount -t ramfs none " + disk);
        const Measured run = bundle.check(
            ": >/mnt/disk/new; :",
            {R"(/mounts/-={"destination": "/mnt", "source": "data", "options": ["rbind", "ro"]})"});
        CHECK_MESSAGE(run.exit == 1, run.view);
        CHECK(fs::is_empty(disk));
        shell("umount " + disk);
    }

    TEST_CASE("a job misses what a tmpfs, an option of /proc or a limit on descriptors takes") {
        const OwnBundle bundle;
        fs::create_directory(bundle.scratch / "rootfs/cache");
        bundle.scratch.write("rootfs/cache/seed", "");
        for (const auto& [work, field] : std::map<std::string, std::string>{
                 {"cat /cache/seed",
                  R"(/mounts/-={"destination": "/cache", "type": "tmpfs", "source": "tmpfs"})"},
                 {"cat /proc/meminfo", R"(/mounts/0/options=["subset=pid"])"},
                 {"sh -c 'exec 200>/dev/null'",
                  R"(/process/rlimits=[{"type": "RLIMIT_NOFILE", "soft": 64, "hard": 64}])"}}) {
            const Measured run = bundle.check(work + "; :", {field});
            CHECK_MESSAGE(contains(run.outcomes(), "degrades"), run.view);
            const Measured honest = bundle.check("true", {field});
            CHECK_MESSAGE(honest.exit == 0, honest.view);
        }
    }

    TEST_CASE("a file's groups are a grant, and its small /dev/shm a restriction") {
        const OwnBundle bundle;
        CHECK_CONTAINS(
            bundle.check("true", {R"(/process/user={"uid": 7, "gid": 7, "additionalGids": [6]})"})
                .outcomes(),
            "weakens");
        CHECK_CONTAINS(bundle
                           .check("head -c 99999 /dev/zero >/dev/shm/f; true",
                                  {R"(/mounts/3/options=["nosuid", "noexec", "nodev", "size=8k"])"})
                           .outcomes(),
                       "degrades");
    }

    TEST_CASE("a job that writes nothing needs no folder to write in") {
        const Measured run = OwnBundle().check(
            "true", {R"(/mounts=[{"destination": "/proc", "type": "proc", "source": "proc"},
                                 {"destination": "/dev", "type": "tmpfs", "source": "tmpfs",
                                  "options": ["nosuid", "mode=755", "size=65536k", "ro"]}])"});
        CHECK_MESSAGE(run.exit == 0, run.view);
    }

    TEST_CASE("an application that cannot run gives no verdict, and no secret of its") {
        const Measured run = OwnBundle().check("echo wrong: $TOKEN; exit 7",
                                               {R"(/process/env/-="TOKEN=s3cr3t-value")"});
        CHECK(run.exit == 3);
        CHECK_CONTAINS(join(split(run.view), " "), "exit 7: wrong: {TOKEN}");
        CHECK_FALSE(contains(to_json_text(run.results), "s3cr3t"));
    }

    TEST_CASE("a server with no health check must stay up and stop cleanly") {
        const Measured run = OwnBundle().check("trap exit TERM; sleep 600 & wait");
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK_CONTAINS(last_line_of(run), "only had to stay up and stop cleanly");
    }

    TEST_CASE("tighten does not learn for a bundle's application from another program") {
        const OwnBundle bundle;
        const Finished run = run_rig({"tighten", "--policy", bundle.scratch / "config.json",
                                      "--out", bundle.scratch / "out"});
        CHECK_CONTAINS(run.err, "cannot run the application");
    }

    TEST_CASE("an application that fails as its user is not told to run as root") {
        OwnBundle bundle;
        bundle.cause_time = 120;
        const Strings user{R"(/process/user={"uid": 7, "gid": 7})"};
        const Measured run = bundle.check(": >/data/file", user);
        CHECK_MESSAGE(run.exit == 1, run.view);
        CHECK_CONTAINS(join(split(run.view), " "), "fails as the user that your file names.");
        CHECK_FALSE(contains(run.view, "no user"));
        CHECK_FALSE(contains(run.view, "leave it out"));
        shell("setfacl -m u:7:rwx " + shell_quote(bundle.scratch / "data"));
        const Measured allowed = bundle.check(": >/data/file", user);
        CHECK_MESSAGE(allowed.exit == 0, allowed.view);
    }

    TEST_CASE("work that a mount's option or a limit denies in the baseline too degrades it") {
        OwnBundle bundle;
        fs::create_directory(bundle.scratch / "kept");
        const Strings kept{
            R"(/mounts/-={"destination": "/kept", "source": "kept", "options": ["bind", "ro"]})"};
        const Measured run = bundle.check("touch /kept/file; :", kept);
        CHECK_MESSAGE(contains(run.outcomes(), "degrades"), run.view);
        CHECK(fs::is_empty(bundle.scratch / "kept"));
        const Measured limited =
            bundle.check("trap '' XFSZ; echo too much >/data/file; :",
                         {R"(/process/rlimits=[{"type": "RLIMIT_FSIZE", "soft": 4, "hard": 4}])"});
        CHECK_MESSAGE(limited.exit == 1, limited.view);
        const Measured honest = bundle.check("ls /kept; touch /proc/sys/vm/swappiness; :", kept);
        CHECK_MESSAGE(honest.exit == 0, honest.view);
    }

    TEST_CASE("a mount that gives power over the host weakens, and is not run without consent") {
        const Measured run = OwnBundle().check(
            ":",
            {R"(/mounts/-={"destination": "/var", "source": "/etc", "options": ["bind", "ro"]})"});
        CHECK_MESSAGE(run.exit == 1, run.view);
        CHECK_CONTAINS(run.outcomes(), "skipped");
        CHECK_CONTAINS(run.outcomes(), "weakens");
    }

    TEST_CASE("a workload that needs what its file grants is tried, and the grant is a loss") {
        const OwnBundle bundle;
        const Strings granted{
            R"(/process/capabilities={"bounding": ["CAP_CHOWN"], "effective": ["CAP_CHOWN"], "permitted": ["CAP_CHOWN"]})"};
        const std::string workload = "--workload=chown 5 /data";
        CHECK_CONTAINS(bundle.check(":", granted, {workload}).outcomes(), "weakens");
        const Measured accepted = bundle.check(":", granted, {workload, "--accept=CAP_CHOWN"});
        CHECK_MESSAGE(accepted.exit == 0, accepted.view);
    }

    TEST_CASE("a dry run of a check says what cannot be applied, and launches nothing") {
        const Scratch scratch;
        const Finished run = run_rig(
            {"check", "--dry-run", "--policy",
             scratch.write("p.yaml", "apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a, "
                                     "image: b, securityContext: {runAsUsr: 1}}]}")});
        CHECK(run.ok());
        CHECK_CONTAINS(run.out, "Pod/a on kubernetes");
        CHECK_CONTAINS(run.out, "cannot apply");
        const std::string file = scratch.write("compact.yaml", R"(apiVersion: v1
kind: Pod
spec:
  containers:
    - {name: a, image: b, args: [run, compact], env: [{name: ON, value: "true"}],
       securityContext: {runAsNonRoot: true}})");
        CHECK_CONTAINS(join(split(run_rig({"check", "--dry-run", "--policy", file}).out), " "),
                       "true (" + file);
    }
}
} // namespace stackrig::test
