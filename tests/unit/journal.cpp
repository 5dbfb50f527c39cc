#include "host/journal.hpp"

#include "tests/support/support.hpp"

namespace stackrig::test {
TEST_SUITE("unit") {

    TEST_CASE("a file comes back byte for byte, with its mode, its time and its link") {
        const Scratch scratch;
        scratch.write("real", {"a\0b\r\n", 5}, 0640);
        fs::create_symlink("real", scratch / "link");
        fs::create_symlink("nowhere", scratch / "dangling");
        const std::string look =
            "cd " + scratch / "" + " && ls -lAi --full-time -I state && od real";
        Journal journal(scratch / "state");
        const std::string before = shell(look);

        journal.make_directories(scratch / "new/deep");
        for (const char* name : {"link", "real", "dangling", "new/deep/absent"}) {
            journal.replace_file(scratch / name, "edited");
            CHECK(read_file(scratch / name) == "edited");
        }
        CHECK_THROWS_AS(journal.require_finished(), UndoError);
        journal.replay();
        CHECK(shell(look) == before);
        CHECK(journal.entries().empty());
    }

    TEST_CASE("a file that someone else has edited since is kept in both versions") {
        const Scratch scratch;
        const std::string file = scratch.write("config", "original");
        Journal journal(scratch / "state");
        journal.replace_file(file, "the rig's");
        scratch.write("config", "theirs");
        CHECK_THROWS_AS(journal.replay(), UndoError);
        CHECK(read_file(file) == "theirs");
        CHECK(shell("cat " + file + ".stackrig-original-*") == "original");
    }

    TEST_CASE("a step that cannot be read stays in the journal, and the others are undone") {
        const Scratch scratch;
        Journal journal(scratch / "state");
        journal.replace_file(scratch / "made", "x");
        scratch.write("state/journal/9.json", R"({"format": 1, "step": "sweep", "id": "s"})");
        CHECK_THROWS_AS(journal.replay(), UndoError);
        CHECK_FALSE(is_present(scratch / "made"));
        CHECK(journal.entries().size() == 1);
    }

    TEST_CASE("journal format 1 stays readable") {
        const Strings steps{
            R"({"format":1,"id":"stackrig-01234567","step":"sweep"})",
            R"({"format":1,"path":"/a","step":"remove-tree"})",
            R"({"format":1,"path":"/a","step":"remove-empty"})",
            R"({"format":1,"kept":"/b","path":"/a","step":"restore-file","written":"00"})",
            R"({"format":1,"step":"reload-units"})",
            R"({"active":true,"format":1,"step":"restore-unit","unit":"a.service"})",
            R"({"format":1,"profile":"p","step":"unload-apparmor"})",
            R"({"format":1,"module":"m","step":"remove-selinux"})",
            R"({"command":["true"],"format":1,"step":"clean-up"})"};
        for (std::size_t i = 0; i < steps.size(); ++i) {
            CHECK(parse_step(steps[i], "step").index() == i);
            for (const std::string& member : split(steps[i], "{},")) {
                CHECK_CONTAINS(format_step(parse_step(steps[i], "step")), member);
            }
        }
    }
}
} // namespace stackrig::test
