#include "commands/output.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// A working directory with the files of version 0.1.0, and a cache and state of its own.
class OldFiles {
public:
    explicit OldFiles(const std::string& release) {
        fs::copy(SOURCE_FOLDER "/tests/data/release-" + release, scratch_ / "",
                 fs::copy_options::recursive);
    }

    [[nodiscard]] std::string operator/(const std::string& name) const { return scratch_ / name; }
    void write(const std::string& name, std::string_view text) const { scratch_.write(name, text); }

    [[nodiscard]] Finished rig(const Strings& arguments) const {
        Strings words{"env", "STACKRIG_CACHE_DIR=" + scratch_ / "",
                      "STACKRIG_STATE_DIR=" + scratch_ / "state"};
        append(words, rig_command(arguments).words);
        return run({.words = words, .directory = scratch_ / ""});
    }

private:
    Scratch scratch_;
};

/// Both called themselves 0.1.0. The case runs once for each.
std::string either_release() {
    std::string release;
    SUBCASE("the first") {
        release = "ce087e3";
    }
    SUBCASE("the second") {
        release = "e231815";
    }
    return release;
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("results of version 0.1.0 open whole") {
        const OldFiles old(either_release());
        const Results results = read_results(old / "results.json");
        REQUIRE(results.cells.size() == 2);
        CHECK(results.cells[0].effort == Effort::engine_blocks);
        CHECK(results.cells[0].trials.at(0).cause.value().needs == Strings{"mkdir"});
        CHECK(results.cells[1].trials.at(0).outcome == Outcome::works);
        CHECK_CONTAINS(old.rig({"report", "results.json"}).out,
                       "off; add it by wrapping its launch");
        CHECK(results.hosts.at(0).has_stored_outcomes());
        CHECK_CONTAINS(old.rig({"report", "results.json"}).out, "as stackrig 0.1.0 stored them");
        CHECK_CONTAINS(old.rig({"explain", "results.json", "sh", "seccomp"}).out, "mkdir made");

        // Every value that the file had is still there once it is written again.
        REQUIRE(old.rig({"merge", "results.json", "--json=again.json"}).ok());
        const Finished compared = run({{"/usr/bin/python3", "-c", R"(
import json, sys
def within(old, new, at):
    if isinstance(old, dict):
        for key in old: within(old[key], new[key], at + "." + key)
    elif isinstance(old, list):
        assert len(old) == len(new), at
        for pair in zip(old, new): within(*pair, at)
    elif old in tables[0]:
        within(tables[0][old], tables[1][new], at)
    else:
        assert old == new, at
files = [json.load(open(name)) for name in sys.argv[1:]]
# A posture goes by a hash of its keys, of which there are more now.
tables = [each.pop("postures", {}) for each in files]
within(*files, ""))",
                                        old / "results.json", old / "again.json"}});
        CHECK_MESSAGE(compared.ok(), compared.err);
    }

    TEST_CASE("a gate recorded by version 0.1.0 passes, and fails on a change for the worse") {
        const OldFiles old(either_release());
        const auto gate = [&](const std::string& script) {
            return old.rig({"run", "--runner=direct", "--policy=gate.toml", "--expect=results.json",
                            "--", "sh", "-c", script});
        };
        const Finished same = gate("mkdir made && rmdir made");
        CHECK_MESSAGE(same.ok(), same.out, same.err);
        const Finished worse =
            gate("mkdir made && rmdir made && grep -q 'NoNewPrivs:.0' /proc/self/status");
        CHECK_MESSAGE(worse.exit->code == 1, worse.out, worse.err);
    }

    TEST_CASE("a journal of version 0.1.0 is restored") {
        const OldFiles old(either_release());
        const std::string step_text = read_input(list_directory(old / "journal").at(0));
        const std::string left = old / "state/" + step_text.substr(step_text.find("stackrig-"), 17);
        fs::create_directories(left + "/left");
        fs::create_directory(old / "state/journal");
        for (const fs::path& step : list_directory(old / "journal")) {
            old.write("state/journal/" + step.filename().string(),
                      replace_all(read_input(step), "/var/lib/stackrig", old / "state"));
        }
        CHECK(old.rig({"run", "--layer=no-new-privs", "--", "true"}).exit->code == 4);
        CHECK(old.rig({"restore"}).ok());
        CHECK_FALSE(is_present(left));
        CHECK(list_directory(old / "state/journal").empty());
    }
}
} // namespace stackrig::test
