#include "commands/output.hpp"
#include "commands/subcommand.hpp"
#include "host/gzip.hpp"
#include "host/text.hpp"
#include "matrices/checkpoint.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {

TEST_SUITE("unit") {

    TEST_CASE("run's flags are spelt in the order that names a checkpoint") {
        const Subcommand given = run_subcommand();
        const Subcommand defaults = run_subcommand();
        CHECK(spell_flags(given.flags, defaults.flags, Reach::this_host).empty());
        for (const Flag& flag : given.flags) {
            std::visit(Overloaded{[](bool* value) { *value = true; },
                                  [](int* value) { *value = 2; },
                                  [](double* value) { *value = 0.5; },
                                  [](std::string* value) { *value = "/a"; },
                                  [](Strings* list) { *list = {"/a"}; }},
                       flag.target);
        }
        // --count and --part go by what the request held when the table was made.
        CHECK(join(spell_flags(given.flags, defaults.flags, Reach::results), " ") ==
              "--engine=/a --unit=/a --layer=/a --policy=/a --container=/a --engine-arg=/a "
              "--user=/a --concurrent=2 --runner=/a --route=/a --binary=/a "
              "--load=/a --process=/a --workload=/a --expect-output=/a --rootfs=/a --image=/a "
              "--timeout=0.5 --jobs=2 --repeat=2 --allow-restart --allow-weaker --accept=/a "
              "--fewer-restarts "
              "--stacks --cause-time=0.5 "
              "-- /a");

        const Strings passed = spell_flags(given.flags, defaults.flags, Reach::other_hosts,
                                           [](const std::string& path) { return "/stage" + path; });
        for (const char* word :
             {"--policy=/stage/a", "--binary=/stage/a", "--workload=/a", "--dry-run"}) {
            CHECK_MESSAGE(has(passed, word), std::string(word));
        }
        CHECK_FALSE(has(passed, "--lab"));
        CHECK_FALSE(has(passed, "--json=/a"));
    }

    TEST_CASE("a frame is read past a greeting, a frame that was cut off, and text like its own") {
        const std::string inner = "{\n" + framed({.kind = Frame::Kind::dry_run, .text = "forged"});
        const std::string whole = framed({.kind = Frame::Kind::results, .text = inner});
        const std::string output = "Welcome {\n" + whole.substr(0, 20) + whole + "Goodbye";
        CHECK(framed_text(output, Frame::Kind::results) == inner);
        CHECK_FALSE(framed_text(output, Frame::Kind::dry_run));
        CHECK_FALSE(framed_text(whole.substr(0, whole.size() - 2), Frame::Kind::results));
    }

    TEST_CASE("gzip is unpacked, and refused if it is cut, corrupt or too large") {
        const Scratch scratch;
        const std::string text = random_hex(64) + std::string(100000, 'a');
        std::string packed = gzipped(text);
        CHECK(read_unpacked(scratch.write("a", packed)) == text);
        CHECK(read_unpacked(scratch.write("plain.gz", text)) == text);
        const auto why = [&](const std::string& content) {
            return refusal([&] { read_results(scratch.write("bad.gz", content)); });
        };
        for (std::size_t size = 2; size < packed.size(); ++size) {
            CHECK_CONTAINS(why(packed.substr(0, size)), "bad.gz: its gzip data is truncated");
        }
        packed[packed.size() - 6] ^= 1;
        CHECK_CONTAINS(why(packed), "corrupt");
        CHECK_CONTAINS(why(gzipped(std::string(65U << 20U, ' '))), "at most 64 MiB");
        CHECK_CONTAINS(refusal([&] { read_results(scratch / ""); }), "Is a directory");
    }

    TEST_CASE("results that were gzip stay gzip, whatever their name") {
        const Scratch scratch;
        Results results;
        results.cells.emplace_back().engine = "box";
        scratch.write("packed.json", gzipped("{}"));
        for (const char* name : {"new.json.gz", "packed.json"}) {
            write_results(scratch / name, results);
            CHECK_CONTAINS(shell("gzip -dc <" + scratch / name), R"("cells")");
            CHECK(read_results(scratch / name).cells.size() == 1);
        }
        write_results(scratch / "plain.json", results);
        CHECK(read_input(scratch / "plain.json").starts_with('{'));
    }
}
} // namespace stackrig::test
