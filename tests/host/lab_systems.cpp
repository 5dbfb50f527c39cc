#include "host/hash.hpp"
#include "results/json.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

constexpr const char* control_file =
    "Package: mine\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n";

/// It waits as long as an image takes to build.
Finished run_slowly(const Strings& arguments) {
    return run(rig_command(arguments), Seconds{3600});
}

/// Removes the layer or image that `lab status` lists with this summary.
void forget(const std::string& summary) {
    CHECK(run_rig({"lab", "clean", summary}).ok());
}

std::string cloud_image() {
    run_or_throw({{SOURCE_FOLDER "/tests/cloud_image.sh", CLOUD_IMAGE}}, Seconds{3600});
    return CLOUD_IMAGE;
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("lab status lists images and layers, and lab clean removes those named") {
        const Scratch scratch;
        const auto lab = [&](const Strings& arguments) {
            Strings words{"env", "STACKRIG_CACHE_DIR=" + scratch / ""};
            append(words, rig_command({"lab"}).words);
            append(words, arguments);
            return run({words});
        };
        for (const char* folder : {"image-a/layer-b", "image-a/layer-c", "image-d/layer-e"}) {
            fs::create_directories(scratch / folder);
        }
        scratch.write("image-d/summary", "sid");
        scratch.write("image-d/layer-e/summary", "with redis-server");
        scratch.write("image-d/layer-e/disk", random_hex(5U << 19U));
        scratch.write("mine", "");
        CHECK_CONTAINS(join(split(lab({"status"}).out), " "),
                       "image-d 1 MiB sid layer-e 3 MiB with redis-server");

        for (const char* unknown : {"mine", "", "..", "bookworm"}) {
            CHECK(lab({"clean", "layer-b", unknown}).exit->code == 2);
        }
        CHECK(list_directory(scratch / "image-a").size() == 2);
        CHECK(lab({"clean", "layer-b", "sid"}).ok());
        CHECK(list_directory(scratch / "image-a").size() == 1);
        CHECK_FALSE(is_present(scratch / "image-d"));
        CHECK(lab({"clean"}).ok());
        CHECK(list_directory(scratch / "") == std::vector<fs::path>{scratch / "mine"});
    }
}

TEST_SUITE("systems") {

    TEST_CASE("[short] the user's package and script go into the lab once, and not onto the host") {
        const Scratch scratch;
        const std::string mark = "/etc/stackrig-test-" + random_hex(8);
        fs::create_directories(scratch / "p/DEBIAN");
        scratch.write("p/DEBIAN/control", std::string(control_file) + "Depends: hello\n");
        scratch.write("p/DEBIAN/postinst", "#!/bin/sh\necho installed >" + mark, 0755);
        const std::string package = scratch / "it's mine.deb";
        shell(shell_line({"dpkg-deb", "--build", scratch / "p", package}));
        const std::string script =
            scratch.write("set up.sh", "hello >>" + mark + "\r\nsleep 1000 &\r\n");
        for (const bool first : {true, false}) {
            const Finished shown = run_slowly({"lab", "shell", "--lab-package", package,
                                               "--lab-setup", script, "--", "cat", mark});
            INFO(shown.err);
            CHECK(shown.out == "installed\nHello, world!\n");
            CHECK(contains(shown.err, "installing") == first);
        }
        CHECK_FALSE(is_present(mark));
        CHECK_FALSE(run_slowly({"lab", "shell", "--", "test", "-e", mark}).ok());
        forget("with it's mine.deb, set up.sh");
    }

    TEST_CASE("a package or script that fails is named, and leaves no layer") {
        const Scratch scratch;
        REQUIRE(run_slowly({"lab", "shell", "--", "true"}).ok());
        const std::string before = run_rig({"lab", "status"}).out;
        const Finished script = run_slowly(
            {"run", "--lab-setup", scratch.write("bad.sh", "echo out of cheese; exit 7")});
        CHECK(script.exit->code == 2);
        CHECK_CONTAINS(script.err, "bad.sh: it failed");
        CHECK_CONTAINS(script.err, "out of cheese");
        const Finished package = run_slowly({"run", "--lab-package=no-such.package"});
        CHECK(package.exit->code == 2);
        CHECK_CONTAINS(package.err, "no-such.package");
        CHECK(run_rig({"lab", "status"}).out == before);
    }

    TEST_CASE("a package's settings never give way to the lab's without a word") {
        const Scratch scratch;
        const std::string file = "/etc/docker/daemon.json";
        fs::create_directories(scratch / "p/DEBIAN");
        fs::create_directories(scratch / "p/etc/docker");
        scratch.write("p/DEBIAN/control", control_file);
        scratch.write("p/DEBIAN/conffiles", file + "\n");
        scratch.write("p" + file, "{}");
        const std::string package = scratch / "mine.deb";
        shell(shell_line({"dpkg-deb", "--build", scratch / "p", package}));
        const Finished alone = run_slowly({"lab", "shell", "--lab-package", package, "--", "true"});
        CHECK(alone.exit->code == 2);
        CHECK_CONTAINS(alone.err, file + ".dpkg-dist");
        const std::string script = scratch.write("mv.sh", "mv " + file + ".dpkg-dist " + file);
        CHECK(run_slowly({"lab", "shell", "--lab-package", package, "--lab-setup", script, "--",
                          "cat", file})
                  .out == "{}");
        forget("with mine.deb, mv.sh");
    }

    TEST_CASE("a setting does not pass on a systemd that was built without it") {
        const Scratch scratch;
        const std::string unit = scratch.write("a.conf", "[Service]\nRestrictFileSystems=~vfat\n");
        const auto check = [&](const char* suite) {
            return measured("check", {suite, "--policy", unit, "--", "true"});
        };
        const Measured old = check("--lab-suite=bookworm");
        CHECK(old.exit == 3);
        CHECK_CONTAINS(join(split(old.view), " "), "built without BPF_FRAMEWORK");
        CHECK(check("--lab-suite=trixie").outcomes() == "unverified");
    }

    TEST_CASE("one command checks a service that the lab lacks") {
        const Scratch scratch;
        const Measured run =
            measured("check", {"--lab", "--lab-package=redis-server", "--unit=redis-server",
                               "--workload=redis-cli ping", "--expect-output=PONG", "--policy",
                               scratch.write("a.conf", "[Service]\nTasksMax=200\n")});
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK(has(run.results.hosts.at(0).arguments, "--lab-package=redis-server"));
    }

    TEST_CASE("each suite measures the whole default matrix") {
        const Finished finished = run_slowly({"run", "--lab-suite=bookworm", "--lab-suite=trixie",
                                              "--lab-suite=sid", "--cause-time=0", "--json=-"});
        INFO(finished.err);
        const Results results = parse_results(finished.out, "results");
        CHECK(results.cells.size() == 84);
        for (const Cell& cell : results.cells) {
            INFO(cell.host, " ", cell.engine, " ", cell.layer.name(), ": ", cell.reason);
            CHECK(cell.label != Label::skipped);
            // That build panics now and then, with no layer on it.
            if (!cell.host.starts_with("sid/") || cell.engine != "runsc") {
                CHECK(cell.label != Label::inconclusive);
                CHECK(std::ranges::count(cell.trials, Outcome::inconclusive, &Trial::outcome) == 0);
            }
        }
        std::set<std::string> systemds;
        for (const HostRecord& host : results.hosts) {
            systemds.insert(host.systemd);
        }
        CHECK(systemds.size() == 3);
    }

    TEST_CASE("an engine is not blamed where only a newer systemd has the policy that suits it") {
        const Measured run = measured(
            "run", {"--lab-suite=bookworm", "--engine=runsc", "--layer=user-ns", "--cause-time=0"});
        REQUIRE_MESSAGE(run.outcomes() == "already breaks skipped", run.view);
        CHECK_FALSE(run.results.cells.at(0).effort);
        CHECK(run.results.cells.at(0).reason == "that map needs systemd 257");
    }

    TEST_CASE("on each suite, @system-service lands, and so does Docker's daemon.json") {
        const Scratch scratch;
        const std::string unit =
            scratch.write("a.conf", "[Service]\nSystemCallFilter=@system-service\n");
        const std::string daemon = scratch.write("daemon.json", R"({"no-new-privileges": true})");
        for (const char* suite :
             {"--lab-suite=bookworm", "--lab-suite=trixie", "--lab-suite=sid"}) {
            for (const Strings& stack : {Strings{suite, "--policy", unit, "--", "true"},
                                         Strings{suite, "--policy", daemon, "--engine=docker"}}) {
                const Measured run = measured("check", stack);
                CHECK_MESSAGE(run.outcomes() == "works", run.view);
            }
        }
    }

    TEST_CASE("the user's image measures runc with its own LSM, and stays as it was") {
        const std::string image = cloud_image();
        const std::string hash = sha256_of_file(image);
        const Finished doctor = run_slowly({"doctor", "--lab-image", image});
        REQUIRE_MESSAGE(doctor.ok(), doctor.err);
        for (const char* row : {"apparmor yes", "selinux no", "runc yes", "crun no"}) {
            CHECK_CONTAINS(join(split(doctor.out), " "), row);
        }
        const Measured run =
            measured("run", {"--lab-image", image, "--engine=runc", "--cause-time=0"});
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK(run.results.cells.size() == 7);
        for (const Cell& cell : run.results.cells) {
            CHECK((cell.label == Label::skipped) == (cell.layer == LayerId::selinux));
        }
        CHECK(run_slowly({"lab", "shell", "--lab-image", image, "--lab-package=hello", "--", "sh",
                          "-c", "hello && ip route show default"})
                  .out == "Hello, world!\n");
        CHECK(sha256_of_file(image) == hash);
        forget(image);
    }

    TEST_CASE("an image that does not boot gets its console's last lines") {
        const Scratch scratch;
        shell("qemu-img create -f qcow2 " + scratch / "blank 1G");
        const Finished finished = run_slowly({"doctor", "--lab-image", scratch / "blank"});
        CHECK(finished.exit->code == 3);
        CHECK_CONTAINS(finished.err, "the BIOS finds no boot loader");
        CHECK_CONTAINS(finished.err, "No bootable device");
        CHECK_FALSE(contains(run_rig({"lab", "status"}).out, "blank"));
    }
}
} // namespace stackrig::test
