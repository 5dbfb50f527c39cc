#include "layers/newer_syscalls.hpp"

#include "layers/seccomp_demand.hpp"
#include "layers/seccomp_profile.hpp"
#include "policies/policy_file.hpp"
#include "tests/support/support.hpp"

#include <algorithm>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig::test {
namespace {

SeccompRule seccomp_rule_in(const std::string& name, const std::string& text) {
    return std::get<SeccompRule>(parse_any_policy({name, text}).policies.at(0).rule);
}

/// The errno that the kernel gives a call under the rule, or else how the caller ended.
std::string kernels_answer(const SeccompRule& rule, long number, long first_argument = 0) {
    const Filter filter = compile_filter(rule, 0);
    Child child([&] {
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install_filter(filter)) {
            const long result = syscall(number, first_argument, 0, 0, 0, 0, 0);
            syscall(SYS_exit_group, result < 0 ? errno : 0);
        }
        return ECANCELED;
    });
    const Exit exit = child.wait(after(Seconds{60})).value();
    return exit.signal != 0 || exit.code == 0 ? exit.text() : strerrorname_np(exit.code);
}

SeenFilters as_seen(const Filter& filter) {
    return {std::make_shared<SeenFilter>(SeenFilter{filter, refused_by(filter)})};
}

constexpr long listns_number = 470;

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("the numbers of newer calls are libseccomp's, wherever it has them") {
        int compared = 0;
        for (const std::uint32_t arch : host_architectures()) {
            for (const auto& entry : newer_calls(arch)) {
                INFO(entry.second);
                CHECK(syscall_groups().at("@known").contains(entry.second));
                const int known = seccomp_syscall_resolve_name_arch(arch, entry.second.c_str());
                if (known >= 0) {
                    CHECK(known == entry.first);
                    ++compared;
                }
            }
        }
        CHECK(compared > 3);
    }

    TEST_CASE("a call that libseccomp cannot name is filtered on every architecture") {
        const SeccompRule deny =
            seccomp_rule_in("p.toml", "seccomp = {deny = ['@mount', 'listns'], action = 'EDOM'}");
        const CallSet refused = refused_by(compile_filter(deny, 0));
        CHECK(refused == forbidden_by(deny));
        CHECK(has(names_in(refused), "open_tree_attr"));
        CHECK(std::ranges::count(host_calls(), "listns", &Call::name) ==
              std::ssize(host_architectures()));
        CHECK(kernels_answer(deny, listns_number) == "EDOM");
#ifdef __x86_64__
        CHECK(kernels_answer(deny, listns_number | 0x40000000) == "EDOM");
#endif
    }

    TEST_CASE("a rule on a newer call's argument holds") {
        const SeccompRule rule = seccomp_rule_in("p.json", R"({"defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [{"names": ["listns"], "action": "SCMP_ACT_ERRNO", "errnoRet": 33,
                          "args": [{"index": 0, "value": 7, "op": "SCMP_CMP_EQ"}]}]})");
        CHECK(kernels_answer(rule, listns_number, 7) == "EDOM");
        CHECK(kernels_answer(rule, listns_number, 8) != "EDOM");
        const Call& call = *std::ranges::find(host_calls(), "listns", &Call::name);
        CHECK(is_refused(compile_filter(rule, 0), call, {7}));
        CHECK_FALSE(is_refused(compile_filter(rule, 0), call, {8}));
    }

    TEST_CASE("an allow list lets its newer calls run, and does not kill for a future one") {
        const SeccompRule rule = seccomp_rule_in(
            "p.toml", "seccomp = {allow = ['@system-service', 'listns'], action = 'kill'}");
        const Strings refused = names_in(refused_by(compile_filter(rule, 0)));
        CHECK_FALSE(has(refused, "listns"));
        CHECK_FALSE(has(refused, "mseal"));
        CHECK(has(refused, "open_tree_attr"));
        CHECK(kernels_answer(rule, 511) == "ENOSYS");
    }

    TEST_CASE("a filter that skips a newer call carries the rule only if the kernel lacks it") {
        const SeenFilters skipping = as_seen(compile_filter({.calls = {"reboot"}}, 0));
        for (const long number : {462L, 467L, listns_number}) {
            const std::string name =
                newer_calls(host_architectures().front()).at(static_cast<int>(number));
            const bool lacks = syscall(number, -1L, -1L, -1L, -1L, -1L) < 0 && errno == ENOSYS;
            CHECK_MESSAGE(Demand::of({.calls = {"reboot", name}}, 0).is_met_by(skipping) == lacks,
                          name);
        }
    }

    TEST_CASE("a thread's filter refuses by trap, trace and unknown actions, not by log or agent") {
        const auto always = [](std::uint32_t action) {
            return as_seen({BPF_STMT(BPF_RET | BPF_K, action)});
        };
        for (const std::uint32_t action : {SECCOMP_RET_TRAP, SECCOMP_RET_TRACE | 1U, 0x12340000U}) {
            CHECK(refused_by_any(always(action)).count() == host_calls().size());
        }
        CHECK(guarded_by_any(always(SECCOMP_RET_LOG)).none());
        CHECK(refused_by_any(always(SECCOMP_RET_USER_NOTIF)).none());
        CHECK(guarded_by_any(always(SECCOMP_RET_USER_NOTIF)).count() == host_calls().size());
    }
}
} // namespace stackrig::test
