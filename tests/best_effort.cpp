// An engine that carries on when it cannot isolate itself: STEP... -- COMMAND.
// As `report FOLDER` it is a workload, and prints what it sees of itself.
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

/// No call below gives it by itself, so it tells a filter's answer from the kernel's.
constexpr int filtered = ENOTTY;

void refuse(unsigned call) {
    // In another ABI the number is another call's, whose loss the workload could not see.
    std::array<sock_filter, 6> steps{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, __AUDIT_ARCH_64BIT, 0, 3),
         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | filtered),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{steps.size(), steps.data()};
    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

void enter_user_namespace() {
    const std::string uid = "0 " + std::to_string(geteuid()) + " 1";
    if (unshare(CLONE_NEWUSER) == 0) {
        std::ofstream("/proc/self/uid_map") << uid;
        // From inside, one namespace cannot be told from two.
        setenv("MADE_USER_NS", "1", 1);
    }
}

void take(const std::string& step) {
    constexpr unsigned nobody = 65534;
    if (step == "net" || step == "ipc") {
        unshare(step == "net" ? CLONE_NEWNET : CLONE_NEWIPC);
    } else if (step == "user") {
        enter_user_namespace();
    } else if (step == "setuid") {
        syscall(SYS_setuid, nobody);
    } else if (step == "setgid") {
        syscall(SYS_setgid, nobody);
    } else if (step == "bounding") {
        prctl(PR_CAPBSET_DROP, CAP_SYS_MODULE);
        prctl(PR_CAPBSET_DROP, CAP_NET_RAW);
    } else if (step == "no-new-privs") {
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    } else if (step == "landlock") {
        landlock_ruleset_attr handled{};
        handled.handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_BLOCK;
        syscall(SYS_landlock_restrict_self,
                syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0), 0);
    } else if (step == "filter") {
        refuse(SYS_getpriority);
    } else {
        // It is the cgroup.procs of a cgroup to move to.
        std::ofstream(step) << 0;
    }
}

void report(const std::string& folder) {
    std::cout << std::ifstream("/proc/self/status").rdbuf();
    for (const std::string space : {"net", "ipc", "user"}) {
        std::cout << space << ":\t"
                  << std::filesystem::read_symlink("/proc/self/ns/" + space).string() << "\n";
    }
    std::cout << "MadeUserNs:\t" << (std::getenv("MADE_USER_NS") != nullptr) << "\nRefused:\t";
    for (const auto& [name, call] : {std::pair<const char*, long>{"unshare", SYS_unshare},
                                     {"setuid", SYS_setuid},
                                     {"setgid", SYS_setgid},
                                     {"prctl", SYS_prctl},
                                     {"seccomp", SYS_seccomp},
                                     {"getpriority", SYS_getpriority}}) {
        std::cout << (syscall(call, -1, -1, -1) < 0 && errno == filtered ? name : "") << " ";
    }
    // The owner of a file shows who this is on the host, whatever a namespace calls it.
    const std::string file = folder + "/made-by-" + std::to_string(getpid());
    std::ofstream(file) << std::ifstream("/proc/self/cgroup").rdbuf();
    std::cout << "\nFile:\t" << file << "\n";
}

} // namespace

int main(int argc, char** argv) {
    try {
        if (argc == 3 && std::string(argv[1]) == "report") {
            report(argv[2]);
            return 0;
        }
        char** word = argv + 1;
        for (; *word != nullptr && std::string(*word) != "--"; ++word) {
            take(*word);
        }
        if (*word != nullptr) {
            execvp(word[1], word + 1);
        }
    } catch (const std::exception& error) {
        std::fputs(error.what(), stderr);
    }
    return 127;
}
