#include "layers/comparison.hpp"
#include "layers/filter_profile.hpp"
#include "layers/thread.hpp"
#include "policies/policy_file.hpp"
#include "reports/reasons.hpp"
#include "tests/support/support.hpp"

#include <algorithm>

namespace stackrig::test {
namespace {

Thread thread_under(const SeccompRule& rule) {
    const Filter program = compile_filter(rule, 0);
    Thread thread;
    thread.seccomp.filters = 1;
    thread.set_filters(
        {std::make_shared<const SeenFilter>(SeenFilter{program, refused_by(program)})});
    return thread;
}

SeccompRule allowing_socket_unless(int family) {
    const std::string text = fmt::format(R"({{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [
        {{"names": ["read", "uname"], "action": "SCMP_ACT_ALLOW"}},
        {{"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}},
        {{"names": ["clone"], "action": "SCMP_ACT_ALLOW",
          "args": [{{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 268435456, "valueTwo": 0}}]}},
        {{"names": ["socket"], "action": "SCMP_ACT_ALLOW",
          "args": [{{"index": 0, "op": "SCMP_CMP_NE", "value": {}}}]}}]}})",
                                         family);
    return std::get<SeccompRule>(parse_any_policy({"p.json", text}).policies.at(0).rule);
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("a filter that checks another value of the same argument has lost the first") {
        const Differences changes = compare(thread_under(allowing_socket_unless(40)),
                                            thread_under(allowing_socket_unless(41)));
        CHECK(differences_text(changes) ==
              "its filters now allow socket(arg0=0x28); its filters now refuse socket(arg0=0x29)");
    }

    TEST_CASE("a value that joins a list is a loss, whatever else the filter checks") {
        const auto allowing = [](int family) {
            const std::string text =
                fmt::format(R"({{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [
                {{"names": ["socket"], "action": "SCMP_ACT_ALLOW", "args": [
                  {{"index": 0, "op": "SCMP_CMP_EQ", "value": {}}},
                  {{"index": 1, "op": "SCMP_CMP_EQ", "value": 1}}]}}]}})",
                            family);
            return thread_under(
                std::get<SeccompRule>(parse_any_policy({"p.json", text}).policies.at(0).rule));
        };
        CHECK_CONTAINS(differences_text(compare(allowing(1), allowing(2))),
                       "now allow socket(arg0=0x2)");
    }

    TEST_CASE("any argument that one profile refuses and another allows is found") {
        const Thread one = thread_under(allowing_socket_unless(1000));
        CHECK(arguments_freed(*one.filters, *thread_under(allowing_socket_unless(1001)).filters) ==
              Strings{"socket(arg0=0x3e8)"});
        CHECK(arguments_freed(*one.filters, *one.filters).empty());
    }

    TEST_CASE(
        "a list that is merged with an engine's filter takes away its own calls, and no more") {
        const Thread own = thread_under(allowing_socket_unless(40));
        const SeccompProfile merged = profile_within(*own.filters, {.calls = {"uname", "reboot"}});
        CHECK(differences_text(compare(own, thread_under(rule_for(merged)))) ==
              "its filters now refuse uname");
        CHECK(std::ranges::any_of(merged.clauses, [](const SeccompProfile::Clause& clause) {
            return clause.calls.contains("clone3") && (clause.action & 0xffffU) == ENOSYS;
        }));
    }
}
} // namespace stackrig::test
