#include "policies/policy_file.hpp"
#include "tests/support/fake_host.hpp"

namespace stackrig::test {
namespace {

std::string undo_error(const std::function<void()>& action) {
    try {
        action();
    } catch (const UndoError& error) {
        return error.what();
    }
    return "no error";
}

/// Docker has made a data root for the rig's daemon.json, which names a profile too.
struct MovedDataRoot : FakeHost {
    std::string data = scratch / "data";
    std::string profile = scratch / "rig/daemon-seccomp.json";

    MovedDataRoot() {
        Stack stack = in_config(SeccompRule{.calls = {"mount"}});
        append(stack, in_config(SettingsRule{
                          {{.key = "data-root", .value = '"' + data + '"', .place = ""}}}));
        REQUIRE_FALSE(move_to(stack));
        fs::create_directories(data + "/volumes");
        services.told();
    }
};

/// Under its limit, a.service cannot stop.
struct StuckService : FakeHost {
    std::string limit_file = scratch.write("pids.max", "1");

    StuckService() {
        REQUIRE_FALSE(move_to(limit(1)));

        services.watched.clear();
        services.pids_max = limit_file;
        services.can_stop = [this] { return read_file(limit_file) == "max"; };
        services.told();
    }
};

} // namespace

TEST_SUITE("unit") {

    TEST_CASE_FIXTURE(MovedDataRoot,
                      "a conflict holds back all that the file may name, until it is settled") {
        scratch.write("daemon.json", *read_file(config) + "\n");
        CHECK_CONTAINS(undo_error([&] { move_to({}); }), "someone else changed " + config);
        for (int replays = 0; replays < 2; ++replays) {
            const std::string said = undo_error([&] { journal.replay(); });
            CHECK_CONTAINS(said, "held back");
            CHECK_CONTAINS(said, "remove " + data);
            CHECK(is_present(data + "/volumes"));
            CHECK(is_present(profile));
            CHECK(services.told().empty());
        }
        scratch.write("daemon.json", R"({"theirs": 1})");
        shell("rm " + config + ".stackrig-original-*");
        CHECK(journal.replay());
        CHECK(services.told() == "restart a.service");
        CHECK(read_file(config) == R"({"theirs": 1})");
        CHECK_FALSE(is_present(data));
    }

    TEST_CASE_FIXTURE(MovedDataRoot, "a conflict does not keep a service down") {
        scratch.write("daemon.json", "theirs");
        services.active.clear();
        CHECK_THROWS_AS(journal.replay(), UndoError);
        CHECK(services.active.contains("a.service"));
    }

    TEST_CASE_FIXTURE(MovedDataRoot,
                      "a data root stays for as long as its daemon has not restarted") {
        services.can_stop = [] { return false; };
        CHECK_CONTAINS(undo_error([&] { journal.replay(); }), "remove " + data);
        CHECK(read_file(config) == "{}");
        CHECK(is_present(data));
    }

    TEST_CASE_FIXTURE(StuckService,
                      "a stuck service: the rig lifts its limit, and the trial hangs") {
        const ApplyFailure failure = host.stop_and_start("a.service", Seconds{120}).value();
        CHECK(failure.kind == ApplyFailure::Kind::timed_out);
        CHECK_CONTAINS(failure.detail, "until the rig had raised its limit on tasks");
        CHECK_CONTAINS(services.told(), "signal a.service; restart a.service");
    }

    TEST_CASE_FIXTURE(StuckService,
                      "a stuck service: the limit is raised after its drop-in has gone") {
        journal.replay();
        CHECK(read_file(limit_file) == "max");
        CHECK(services.active.contains("a.service"));
    }

    TEST_CASE_FIXTURE(StuckService, "a stuck service: it is helped before systemd would kill it") {
        services.kills_after = Seconds{15};
        CHECK(host.stop_and_start("a.service", Seconds{120}));
        CHECK(services.waited < Seconds{15});
    }

    TEST_CASE_FIXTURE(
        StuckService,
        "a stuck service: the next trial is not blamed, and its dependants come back") {
        services.relations["a.service RequiredBy"] = {"b.service"};
        services.meanwhile = [&] { services.active.erase("b.service"); };
        CHECK_FALSE(move_to(limit(50)));
        CHECK(services.active == std::set<std::string>{"a.service", "b.service"});
    }

    TEST_CASE_FIXTURE(StuckService,
                      "a stuck service: a limit that is not the rig's stays, and the wait ends") {
        services.can_stop = [] { return true; };
        REQUIRE_FALSE(move_to(in_config()));
        services.can_stop = [] { return false; };
        services.told();
        const std::string said =
            undo_error([&] { host.stop_and_start("a.service", Seconds{120}); });
        CHECK_CONTAINS(said, "a.service is stuck");
        CHECK_CONTAINS(said, "systemctl kill a.service");
        CHECK(read_file(limit_file) == "1");
        CHECK(services.told() == "stop a.service");
        CHECK_CONTAINS(undo_error([&] { journal.replay(); }), "stackrig restore");
        CHECK(services.waited < Seconds{170});
        services.stopping.clear();
        journal.replay();
        CHECK(services.active.contains("a.service"));
    }

    TEST_CASE_FIXTURE(StuckService, "a stuck service: Ctrl-C ends the wait of an undo") {
        services.can_stop = [] { return false; };
        const auto interrupted = [&] {
            catch_stop_signals();
            services.meanwhile = [&] {
                if (services.waited == Seconds{15}) {
                    std::raise(SIGINT);
                }
            };
            const std::string said = undo_error([&] { journal.replay(); });
            return fmt::format("{} {}", contains(said, "is stuck"), services.waited.count());
        };
        CHECK(answer_from_child(interrupted, Seconds{30}) == "true 15000");
    }

    TEST_CASE_FIXTURE(FakeHost,
                      "a refused exec of a service is a break, and a failed set-up is not") {
        services.executed = because("cannot execute the program");
        CHECK(move_to(limit(5)).value().kind == ApplyFailure::Kind::failed);
        services.set_up = because("no such user");
        CHECK(move_to(limit(6)).value().kind == ApplyFailure::Kind::rejected);
    }

    TEST_CASE_FIXTURE(FakeHost,
                      "a clean-up that needed its daemon is tried again once that is back") {
        move_to(limit(5));
        journal.insist_on(journal.record(undo::CleanUp{
            {"sh", "-c", R"(test ! -e "$0" && touch "$1")", services.watched, scratch / "ran"}}));
        CHECK_FALSE(is_present(scratch / "ran"));
        CHECK(journal.replay());
        CHECK(is_present(scratch / "ran"));
    }

    TEST_CASE_FIXTURE(FakeHost,
                      "a clean-up that may have had nothing to remove fails with a warning") {
        journal.record(undo::CleanUp{{"false"}});
        CHECK_FALSE(journal.replay());
        CHECK(journal.entries().empty());
    }

    TEST_CASE_FIXTURE(FakeHost,
                      "each drop-in is tried under its own name, and a part replaces nothing") {
        Stack stack;
        for (const Policy& policy :
             load_policies({scratch.write("90-b.conf", "[Service]\nTasksMax=9\nPrivateTmp=yes"),
                            scratch.write("10-a.conf", "[Service]\nTasksMax=5"),
                            scratch.write("a.service", "[Service]\nNoNewPrivileges=yes")},
                           PolicyUse::together)
                 .policies) {
            stack.push_back({policy, engine.routes.at(0), Runner::systemd});
        }
        const auto written = [&](const Stack& part) {
            return replace_all(join(describe(host_change_for(part, "", services)), "\n"),
                               "write " + scratch / "run/control/a.service.d/", "");
        };
        CHECK_CONTAINS(written(stack), "+a.service.conf: [Service] NoNewPrivileges=yes\n"
                                       "10-a.conf: [Service] TasksMax=5\n"
                                       "90-b.conf: [Service] TasksMax=9 PrivateTmp=yes\n");
        CHECK_CONTAINS(written({stack.at(1)}), "10-a.conf.part.conf: [Service] TasksMax=5\n");

        fs::create_directories(scratch / "run/control/a.service.d");
        scratch.write("run/control/a.service.d/10-a.conf", "");
        CHECK_CONTAINS(move_to(stack).value().detail, "rename your file");
    }
}
} // namespace stackrig::test
