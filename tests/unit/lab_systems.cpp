#include "commands/lab.hpp"
#include "lab/image.hpp"
#include "lab/vm.hpp"
#include "reports/terminal.hpp"
#include "results/grading.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

LabOptions with_software(const Strings& packages, const Strings& scripts = {}) {
    LabOptions options;
    options.packages = packages;
    options.scripts = scripts;
    return options;
}

fs::path layer_of(const LabOptions& options) {
    return top_folder(lab_systems(options).at(0));
}

Results box_whose_trials_end(const std::vector<Outcome>& outcomes) {
    Results results;
    Cell& cell = results.cells.emplace_back();
    cell.engine = "box";
    cell.applied = Applied::no;
    for (const Outcome outcome : outcomes) {
        Trial& trial = cell.trials.emplace_back();
        trial.route = "launch";
        trial.policy = fmt::format("p{}", cell.trials.size());
        trial.outcome = outcome;
    }
    conclude(cell);
    return results;
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a layer of the lab is named by all that goes into it, and by nothing else") {
        const Scratch scratch;
        const std::string clean = scratch.write("clean", "#!/bin/sh\necho a\n");
        const std::string saved = scratch.write("saved", "\xEF\xBB\xBF#!/bin/sh\r\necho a\r\n");
        const std::string other = scratch.write("other", "#!/bin/sh\necho b\n");
        CHECK(layer_of(with_software({"b", "a"}, {clean})) ==
              layer_of(with_software({"a", "b", "a"}, {saved})));

        const std::string package = scratch.write("p.deb", "one");
        std::set<fs::path> layers{layer_of({}), layer_of(with_software({package}))};
        scratch.write("p.deb", "two");
        LabOptions on_sid = with_software({"a"});
        on_sid.suites = {"sid"};
        for (const LabOptions& options :
             {with_software({package}), with_software({"a"}), on_sid,
              with_software({}, {clean, other}), with_software({}, {other, clean})}) {
            CHECK(layers.insert(layer_of(options).filename()).second);
        }
    }

    TEST_CASE("the lab refuses what is no package, script or suite") {
        for (const char* word : {"", "-o", "nginx-", "a b", "a,b", "~i", "./p.rpm", "$(id)"}) {
            CHECK_CONTAINS(refusal([&] { lab_systems(with_software({word})); }), "one package's");
        }
        CHECK(lab_systems(with_software({"g++", "runc=1.1.15+ds1-2"})).size() == 1);
        CHECK_CONTAINS(refusal([] { lab_systems(with_software({"gone.deb"})); }), "no such file");
        CHECK_CONTAINS(refusal([] { lab_systems(with_software({}, {"/gone"})); }), "/gone");
        LabOptions options;
        options.suites = {"sid", "bookworm", "sid"};
        CHECK(lab_systems(options).size() == 2);

        options.suites = {"jammy"};
        CHECK_CONTAINS(refusal([&] { lab_systems(options); }), "bookworm, trixie, sid");
    }

    TEST_CASE("an image is taken only if it is a disk that names no other file") {
        const Scratch scratch;
        shell("cd " + scratch / "" +
              " && qemu-img create -f qcow2 whole 1G && qemu-img create -f qcow2 -o compat=0.10 "
              "old 1G && qemu-img create -f qcow2 -F qcow2 -b whole backed && qemu-img create -f "
              "qcow2 -o data_file=data split 1M && qemu-img create -f vmdk other 1M && "
              "gzip <whole >packed && mkfifo pipe");
        for (const char* name : {"whole", "old"}) {
            CHECK(examine_own_image(scratch / name).format == "qcow2");
            CHECK(examine_own_image(scratch / name).bytes > 1U << 30U);
        }
        CHECK(examine_own_image(scratch.write("raw", std::string(510, '\0') + "\x55\xAA")).format ==
              "raw");
        const auto why = [&](const char* name) {
            return refusal([&] { examine_own_image(scratch / name); });
        };
        CHECK_CONTAINS(why("backed"), "backed: it names a backing file");
        CHECK_CONTAINS(why("split"), "external data file");
        CHECK_CONTAINS(why("other"), "neither qcow2 nor");
        CHECK_CONTAINS(why("packed"), "unpack it");
        CHECK_CONTAINS(why("pipe"), "not a regular file");
        CHECK_CONTAINS(why("gone"), "check its path");
    }

    TEST_CASE("an image that is cut short is called so") {
        const Scratch scratch;
        shell("cd " + scratch / "" +
              " && yes | head -c 4M >raw && qemu-img convert -O qcow2 raw whole && "
              "head -c 100 whole >header && head -c 1M whole >part");
        CHECK_NOTHROW(require_intact(examine_own_image(scratch / "whole")));
        for (const char* name : {"header", "part"}) {
            CHECK_CONTAINS(refusal([&] { require_intact(examine_own_image(scratch / name)); }),
                           "cut short");
        }
    }

    TEST_CASE("a console's last lines cannot drive a terminal") {
        CHECK(
            last_console_lines("first\r\n\033c\033[2J\r\n[\033[0;32m OK \033[0m] a\a\n\nlast\033[",
                               2) == "  [ OK ] a\\x07\n  last");
    }

    TEST_CASE("side by side, a trial that differs is shown though its cell does not") {
        const Results usual = box_whose_trials_end({Outcome::breaks, Outcome::works});
        const auto differences = [&](const Results& other) {
            const std::string view = side_by_side_view({{"old", usual}, {"new", other}}, {});
            return join(split(view.substr(view.rfind("\n\n"))), " ");
        };
        CHECK_CONTAINS(differences(usual), "No cell or trial differs");
        const std::string trials = differences(box_whose_trials_end({Outcome::works}));
        CHECK_CONTAINS(trials, "Cells that differ old new box seccomp");
        CHECK_CONTAINS(trials, "p1 breaks works");
        CHECK_CONTAINS(trials, "p2 works not tried");
        const std::string cells =
            differences(box_whose_trials_end({Outcome::breaks, Outcome::breaks}));
        CHECK_CONTAINS(cells, "p2 works breaks");
        CHECK_FALSE(contains(cells, "p1"));
        CHECK_CONTAINS(differences({}), "not tried");
    }
}
} // namespace stackrig::test
