#include "layers/filter.hpp"
#include "policies/policy_file.hpp"
#include "runners/placement.hpp"
#include "tests/support/parsers.hpp"
#include "tests/support/support.hpp"

#include <random>

namespace stackrig::test {
namespace {

class Dice {
public:
    explicit Dice(unsigned seed) : engine_(seed) {}

    std::size_t below(std::size_t limit) { return engine_() % limit; }
    const std::string& any_of(const Strings& choices) { return choices.at(below(choices.size())); }

private:
    std::mt19937 engine_;
};

std::string mangled(std::string text, Dice& dice) {
    static const Strings pieces{"\n",
                                "\\",
                                "\"",
                                "{",
                                "}",
                                "(",
                                ")",
                                "[",
                                "]",
                                "=",
                                "~",
                                "%",
                                "#",
                                ",",
                                ":",
                                "-1",
                                "99999999999999999999",
                                "\xff",
                                {"\0", 1}};
    for (std::size_t edits = 1 + dice.below(3); edits > 0; --edits) {
        const std::size_t at = dice.below(text.size() + 1);
        text.replace(at, dice.below(2) * dice.below(12),
                     dice.below(2) == 0 ? dice.any_of(pieces) : "");
    }
    return text;
}

std::string random_filter_lines(Dice& dice) {
    static const Strings names{"mount", "clone3", "@swap", "@basic-io", "@mount", "uname", "read"};
    std::string text = "[Service]\nNoNewPrivileges=yes\n";
    for (std::size_t lines = 1 + dice.below(4); lines > 0; --lines) {
        const bool inverts = dice.below(2) == 0;
        text += inverts ? "SystemCallFilter=~" : "SystemCallFilter=";
        text += dice.any_of(names) + (inverts ? dice.any_of({"", ":EACCES", ":kill"}) : "");
        text += " " + dice.any_of(names) + "\n";
    }
    return text + dice.any_of({"", "SystemCallErrorNumber=EPERM"});
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("each parser reads its seeds, and reads a mangled one or names the file and line") {
        for (const auto& entry : parsers()) {
            const Parser& parser = entry.second;
            Dice dice(1);
            for (const std::string& seed : parser.seeds) {
                CHECK(refusal([&] { parser.read(seed); }) == "it was accepted");
            }
            for (int round = 0; round < 300; ++round) {
                const std::string text = mangled(dice.any_of(parser.seeds), dice);
                const Strings parts = split(refusal([&] { parser.read(text); }), ":");
                const bool placed = parts.size() > 2 && parse_number<int>(parts[1]) > 0;
                REQUIRE_MESSAGE((placed || parts[0] == "it was accepted"), join(parts, ":"),
                                printable(text));
            }
        }
    }

    TEST_CASE("an allow list that leaves out a call of @default does so after export too") {
        const std::string unit = "[Service]\nSystemCallFilter=read\nSystemCallFilter=~getpid\n";
        const Rule rule = parse_any_policy({"a.conf", unit}).policies.at(0).rule;
        const Rule again = parse_any_policy({"a.toml", policy_table(rule)}).policies.at(0).rule;
        CHECK(has(names_in(forbidden_by(std::get<SeccompRule>(again))), "getpid"));
    }

    TEST_CASE("a unit's filter is the same after export as a profile, a policy file or a drop-in") {
        Dice dice(2);
        for (int round = 0; round < 25; ++round) {
            const std::string text = random_filter_lines(dice);
            const Rule rule = parse_any_policy({"a.conf", text}).policies.at(0).rule;
            const auto* filter = std::get_if<SeccompRule>(&rule);
            if (filter == nullptr) {
                continue;
            }
            const CallSet refused = refused_by(compile_filter(*filter, 0));
            for (const Source& form : {Source{"a.json", oci_seccomp_profile(*filter)},
                                       {"a.toml", policy_table(rule)},
                                       {"a.conf", drop_in_text("a.service", {{rule}})}}) {
                const auto again =
                    std::get<SeccompRule>(parse_any_policy(form).policies.at(0).rule);
                const CallSet differing = refused ^ refused_by(compile_filter(again, 0));
                CHECK_MESSAGE(differing.none(), text, form.file, join(names_in(differing), " "));
            }
        }
    }
}
} // namespace stackrig::test
