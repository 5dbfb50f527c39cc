#include "tests/support/fake_host.hpp"

namespace stackrig::test {
TEST_SUITE("unit") {

    TEST_CASE_FIXTURE(FakeHost, "host edits: one restart takes an edit off and the next on") {
        CHECK_FALSE(move_to(limit(5)));
        CHECK(services.told() ==
              "reload under [Service]TasksMax=5; restart a.service under [Service]TasksMax=5");
        CHECK_FALSE(move_to(limit(5)));
        CHECK(services.told().empty());
        CHECK_FALSE(move_to(limit(6)));
        CHECK(services.told() ==
              "reload under [Service]TasksMax=6; restart a.service under [Service]TasksMax=6");
        journal.replay();
        CHECK(services.told() == "reload; restart a.service");
        CHECK_FALSE(is_present(scratch / "run"));
    }

    TEST_CASE_FIXTURE(FakeHost, "host edits: a service restarts after the one that it talks to") {
        move_to(limit(5, 2));
        CHECK(services.told() == "reload; restart b.service; restart a.service");
        move_to({});
        CHECK(services.told() == "reload; restart b.service; restart a.service");
        journal.replay();
        CHECK(services.told().empty());
    }

    TEST_CASE_FIXTURE(FakeHost, "host edits: a daemon that is down comes back before the next") {
        services.watched = config;
        services.restarts["a.service"] = {failed_job};
        const ApplyFailure failure = move_to(in_config()).value();
        CHECK(failure.kind == ApplyFailure::Kind::rejected);
        CHECK(failure.detail == "a.service did not come back: the log of a.service");
        CHECK(host.has_failed());
        CHECK_CONTAINS(services.told(), "stop a.service");
        CHECK_FALSE(move_to(limit(5)));
        CHECK(services.told() ==
              "restart a.service under {}; reload under {}; restart a.service under {}");
    }

    TEST_CASE_FIXTURE(FakeHost, "host edits: a service that fails under a drop-in has broken") {
        services.restarts["a.service"] = {failed_job, failed_job};
        CHECK(move_to(limit(1)).value().kind == ApplyFailure::Kind::failed);
        // It does not come back without the drop-in either, so its restart stays owed.
        CHECK_THROWS_AS(move_to({}), UndoError);
        services.told();
        journal.replay();
        CHECK(services.told() == "reload; restart a.service");
    }

    TEST_CASE_FIXTURE(FakeHost, "host edits: nothing restarts over an edit that is refused") {
        move_to(limit(5));
        services.told();
        services.watched = config;
        services.command = {"sh", "-c", "echo no such key >&2; exit 1"};
        CHECK_CONTAINS(move_to(in_config()).value().detail, "no such key");
        CHECK(services.told() == "reload under {}; restart a.service under {}");
        CHECK(read_file(config) == "{}");
    }

    TEST_CASE_FIXTURE(FakeHost, "host edits: a key that is also a flag is never written") {
        services.command = {"true", "--no-new-privileges"};
        CHECK_CONTAINS(move_to(in_config()).value().detail, "has the flag --no-new-privileges");
        CHECK(services.told().empty());
        CHECK(journal.entries().empty());
    }

    TEST_CASE_FIXTURE(FakeHost, "host edits: what was stopped is stopped again, its socket first") {
        services.active.clear();
        services.relations["a.service TriggeredBy"] = {"a.socket"};
        CHECK(host.start_service("a.service"));
        journal.replay();
        CHECK(services.told() == "restart a.service; stop a.socket; stop a.service");
    }

    TEST_CASE_FIXTURE(FakeHost, "host edits: a stop that is not clean is a failure") {
        services.run_result = {JobResult::Kind::timed_out, "timeout"};
        CHECK(host.stop_and_start("a.service", Seconds{1}).value().kind ==
              ApplyFailure::Kind::timed_out);
        CHECK(services.active.contains("a.service"));
        CHECK(journal.entries().empty());
    }

    TEST_CASE("routes: each says whom its policy is meant for") {
        std::map<std::string, PolicyTarget> targets;
        for (const char* engine : {"runc", "docker", "podman"}) {
            for (const Route& route : load_engine(engine).routes) {
                targets[route.name] = route.target();
            }
        }
        for (const char* name : {"oci", "flags", "daemon.json", "containers.conf"}) {
            CHECK(targets.at(name) == PolicyTarget::sandbox);
        }
        for (const char* name : {"launch", "docker.service"}) {
            CHECK(targets.at(name) == PolicyTarget::engine);
        }
    }
}
} // namespace stackrig::test
