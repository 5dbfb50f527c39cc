#include "layers/newer_syscalls.hpp"

#include "host/child.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <seccomp.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr int reference_number = 434;
/// x32's own calls start after it.
constexpr int last_shared_number = 511;

/// In the order of their numbers, as in the kernel's scripts/syscall.tbl. A new call also goes into
/// @known.
constexpr const char* shared_names =
    "close_range openat2 pidfd_getfd faccessat2 process_madvise epoll_pwait2 mount_setattr "
    "quotactl_fd landlock_create_ruleset landlock_add_rule landlock_restrict_self memfd_secret "
    "process_mrelease futex_waitv set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack "
    "futex_wake futex_wait futex_requeue statmount listmount lsm_get_self_attr "
    "lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat removexattrat "
    "open_tree_attr file_getattr file_setattr listns rseq_slice_yield fchroot ";
constexpr int first_shared_number = 436;

int offset_on(std::uint32_t arch) {
    return seccomp_syscall_resolve_name_arch(arch, reference_call) - reference_number;
}

/// Distributions backport calls, so the kernel's version does not tell. Each call is made with
/// arguments that none accepts, in a child, which a filter on the rig itself may kill.
std::set<int> numbers_the_kernel_lacks(const std::vector<int>& numbers) {
    const auto ask = [&]() -> std::string {
        // The rig does not know what the newest calls do, so they are not made as root.
        constexpr uid_t nobody = 65534;
        if (setuid(nobody) != 0 && errno != EPERM && errno != EINVAL) {
            return "";
        }
        std::string lacking;
        for (const int number : numbers) {
            if (syscall(number, -1L, -1L, -1L, -1L, -1L, -1L) < 0 && errno == ENOSYS) {
                lacking += std::to_string(number) + " ";
            }
        }
        return lacking;
    };
    // The words of a failure hold none of the numbers, so then all of them count as present.
    const Strings words = split(answer_from_child(ask, Seconds{30}));
    std::set<int> lacking;
    std::ranges::copy_if(numbers, std::inserter(lacking, lacking.end()),
                         [&](int number) { return has(words, std::to_string(number)); });
    return lacking;
}

/// The native numbers of the newer calls, by name. libseccomp may name some that the table lacks.
const std::map<std::string, int>& native_newer_calls() {
    static const std::map<std::string, int> numbers = [] {
        std::map<std::string, int> all;
        for (const Call& call : host_calls()) {
            const int shared = call.number - offset_on(seccomp_arch_native());
            if (call.native && shared >= first_shared_number && shared <= last_shared_number) {
                all.emplace(call.name, call.number);
            }
        }
        return all;
    }();
    return numbers;
}

} // namespace

std::map<int, std::string> newer_calls(std::uint32_t arch) {
    std::map<int, std::string> calls;
    for (int number = first_shared_number + offset_on(arch);
         const std::string& name : split(shared_names)) {
        calls.emplace(number++, name);
    }
    if (arch == SCMP_ARCH_X86_64) {
        calls.insert({{335, "uretprobe"}, {336, "uprobe"}});
    }
    return calls;
}

std::vector<int> unnamed_numbers(std::uint32_t arch) {
    std::set<int> candidates;
    for (const auto& [number, name] : newer_calls(arch)) {
        candidates.insert(number);
    }
    for (int number = reference_number; number <= last_shared_number; ++number) {
        candidates.insert(number + offset_on(arch));
    }
    std::vector<int> unnamed;
    for (const int number : candidates) {
        char* name = seccomp_syscall_resolve_num_arch(arch, number);
        if (name == nullptr) {
            unnamed.push_back(number);
        }
        std::free(name);
    }
    return unnamed;
}

bool is_newer_call(const std::string& name) {
    return native_newer_calls().contains(name);
}

const CallSet& absent_calls() {
    static const CallSet absent = [] {
        std::vector<int> numbers;
        for (const auto& [name, number] : native_newer_calls()) {
            numbers.push_back(number);
        }
        const std::set<int> lacking = numbers_the_kernel_lacks(numbers);
        CallSet set;
        for (std::size_t i = 0; const Call& call : host_calls()) {
            set[i++] =
                passes_every_filter(call.name) ||
                (is_newer_call(call.name) && lacking.contains(native_newer_calls().at(call.name)));
        }
        return set;
    }();
    return absent;
}

Strings left_out_of_kernel(const Strings& calls) {
    std::vector<Call> asked = filtered(
        host_calls(), [&](const Call& call) { return call.native && has(calls, call.name); });
    const std::set<int> lacking = numbers_the_kernel_lacks(mapped(asked, &Call::number));
    std::erase_if(asked, [&](const Call& call) { return !lacking.contains(call.number); });
    return mapped(asked, &Call::name);
}

const std::vector<Call>& nameless_calls() {
    static const std::vector<Call> calls = [] {
        const std::uint32_t arch = seccomp_arch_native();
        std::vector<int> numbers = unnamed_numbers(arch);
        std::erase_if(numbers,
                      [known = newer_calls(arch)](int each) { return known.contains(each); });
        const std::set<int> lacking = numbers_the_kernel_lacks(numbers);
        std::vector<Call> present;
        for (const int number : numbers) {
            if (!lacking.contains(number)) {
                present.push_back(
                    {.name = {}, .audit_arch = arch, .number = number, .native = true});
            }
        }
        return present;
    }();
    return calls;
}

} // namespace stackrig
