#include "layers/newer_syscalls.hpp"

#include "host/child.hpp"

#include <cerrno>
#include <cstdlib>
#include <seccomp.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr int reference_number = 434;
/// x32's own calls start after it.
constexpr int last_shared_number = 511;

/// As in the kernel's scripts/syscall.tbl. A new call also goes into @known.
const std::map<int, std::string>& shared_numbers() {
    static const std::map<int, std::string> names{
        {436, "close_range"},
        {437, "openat2"},
        {438, "pidfd_getfd"},
        {439, "faccessat2"},
        {440, "process_madvise"},
        {441, "epoll_pwait2"},
        {442, "mount_setattr"},
        {443, "quotactl_fd"},
        {444, "landlock_create_ruleset"},
        {445, "landlock_add_rule"},
        {446, "landlock_restrict_self"},
        {447, "memfd_secret"},
        {448, "process_mrelease"},
        {449, "futex_waitv"},
        {450, "set_mempolicy_home_node"},
        {451, "cachestat"},
        {452, "fchmodat2"},
        {453, "map_shadow_stack"},
        {454, "futex_wake"},
        {455, "futex_wait"},
        {456, "futex_requeue"},
        {457, "statmount"},
        {458, "listmount"},
        {459, "lsm_get_self_attr"},
        {460, "lsm_set_self_attr"},
        {461, "lsm_list_modules"},
        {462, "mseal"},
        {463, "setxattrat"},
        {464, "getxattrat"},
        {465, "listxattrat"},
        {466, "removexattrat"},
        {467, "open_tree_attr"},
        {468, "file_getattr"},
        {469, "file_setattr"},
        {470, "listns"},
        {471, "rseq_slice_yield"},
        {472, "fchroot"},
    };
    return names;
}

int offset_on(std::uint32_t arch) {
    return seccomp_syscall_resolve_name_arch(arch, reference_call) - reference_number;
}

/// Distributions backport calls, so the kernel's version does not tell. Each call is made with
/// arguments that none accepts, in a child, which a filter on the rig itself may kill.
Strings names_the_kernel_lacks() {
    const auto ask = [] {
        Strings lacking;
        for (const auto& [number, name] : shared_numbers()) {
            if (syscall(number + offset_on(seccomp_arch_native()), -1L, -1L, -1L, -1L, -1L, -1L) <
                    0 &&
                errno == ENOSYS) {
                lacking.push_back(name);
            }
        }
        return join(lacking, " ");
    };
    // The words of a failure name no call, so then all of them count as present.
    return split(answer_from_child(ask, Seconds{30}));
}

} // namespace

std::map<int, std::string> newer_calls(std::uint32_t arch) {
    std::map<int, std::string> calls;
    for (const auto& [number, name] : shared_numbers()) {
        calls.emplace(number + offset_on(arch), name);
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

const CallSet& absent_calls() {
    static const CallSet absent = [] {
        const Strings lacking = names_the_kernel_lacks();
        CallSet set;
        for (std::size_t i = 0; const Call& call : host_calls()) {
            set[i++] = has(lacking, call.name);
        }
        return set;
    }();
    return absent;
}

} // namespace stackrig
