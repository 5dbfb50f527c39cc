#include "host/event_log.hpp"

#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/library.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <cerrno>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// Ubuntu 22.04 has the older name.
const Library& libbpf() {
    static const Library newer("libbpf.so.1", "libbpf1");
    if (newer) {
        return newer;
    }
    static const Library older("libbpf.so.0", "libbpf1");
    return older ? older : newer;
}

#define STACKRIG_BPF(name) STACKRIG_FUNCTION(libbpf(), name)

struct Watcher {
    WatcherState* state = nullptr;
    std::vector<int> programs;
    /// libbpf's own records, which last as long as the rig.
    bpf_object* object = nullptr;
    std::array<bpf_link*, 5> links = {};
};

Watcher the_watcher;

void describe_calls(WatcherState& state) {
    const auto set = [&](__u8 WatcherCall::* field, int value, const char* names) {
        for (const std::string& name : split(names)) {
            const int number = seccomp_syscall_resolve_name(name.c_str());
            if (number >= 0 && number < WATCHER_CALLS) {
                state.calls[number].*field = static_cast<__u8>(value);
            }
        }
    };
    set(&WatcherCall::path, 1,
        "access chdir chmod chown chroot creat execve getxattr lchown lgetxattr lremovexattr "
        "lsetxattr lstat mkdir mknod open readlink removexattr rename rmdir setxattr stat statfs "
        "truncate umount2 unlink utime utimes");
    set(&WatcherCall::path, 2,
        "bind connect execveat faccessat faccessat2 fchmodat fchownat inotify_add_watch link "
        "mkdirat mknodat mount mount_setattr newfstatat openat openat2 readlinkat renameat "
        "renameat2 statx symlink unlinkat utimensat");
    set(&WatcherCall::path, 3, "symlinkat");
    set(&WatcherCall::path, 4, "linkat");
    set(&WatcherCall::second_text, 2,
        "fgetxattr fremovexattr fsetxattr getxattr lgetxattr lremovexattr lsetxattr removexattr "
        "rename setxattr");
    set(&WatcherCall::second_text, 4, "renameat renameat2");
    set(&WatcherCall::is_address, 1, "bind connect");
    set(&WatcherCall::selector, 1,
        "bpf clone keyctl personality pidfd_open prctl ptrace set_mempolicy setfsgid setfsuid "
        "setgid "
        "setresgid setresuid setrlimit setuid socket unshare");
    set(&WatcherCall::selects_process, 1, "pidfd_open");
    set(&WatcherCall::selector, 2, "access fcntl ioctl kill open pidfd_send_signal prlimit64");
    set(&WatcherCall::selector, 3, "faccessat faccessat2 mbind openat setsockopt");
    set(&WatcherCall::selector, 4, "mount");
    set(&WatcherCall::selector, 5, "renameat2");
    set(&WatcherCall::subtype, 2, "socket");
    set(&WatcherCall::descriptor, 1,
        "execveat faccessat faccessat2 fallocate fchmod fchmodat fchown fchownat fgetxattr "
        "fremovexattr fsetxattr ftruncate mkdirat mknodat newfstatat openat openat2 pread64 "
        "pwrite64 pwritev read readlinkat renameat renameat2 statx unlinkat utimensat write "
        "writev");
    set(&WatcherCall::reads, 1, "read recvfrom");
    set(&WatcherCall::reads, 2, "recvmsg");
    set(&WatcherCall::sends, 1, "sendmsg sendto");
    set(&WatcherCall::writes, 1, "pwrite64 write");
    set(&WatcherCall::writes, 2, "pwritev writev");
    set(&WatcherCall::exception, EAGAIN,
        "clone clone3 fork mlock mlock2 mmap mremap rt_sigqueueinfo timer_create vfork");
    // A limit on open files gives this for a descriptor beyond it.
    set(&WatcherCall::exception, EBADF, "dup2 dup3");
    // That is how a program asks whether a file is a link.
    set(&WatcherCall::exception, EINVAL, "readlink readlinkat");
    set(&WatcherCall::has_effect, 1,
        "bind chmod chown connect creat fchmod fchmodat fchown fchownat fsetxattr lchown link "
        "linkat lsetxattr mkdir mkdirat mknod mknodat rename renameat renameat2 rmdir sendmmsg "
        "sendmsg sendto setxattr symlink symlinkat truncate unlink unlinkat");
    set(&WatcherCall::effect_bits, O_WRONLY | O_RDWR | O_CREAT, "open openat");
    // Signal 0 only asks whether the process is there.
    set(&WatcherCall::effect_bits, UINT8_MAX, "kill pidfd_send_signal");
    set(&WatcherCall::opens, 1, "open openat");
    set(&WatcherCall::how, 3, "openat2");
    set(&WatcherCall::sets_owner, 1, "fchown");
    set(&WatcherCall::returns_old_id, 1, "setfsgid setfsuid");
    set(&WatcherCall::notes_success, 1, "keyctl prctl ptrace setsid");
    set(&WatcherCall::notes_success, 2, "chdir fchdir fsmount landlock_restrict_self mount");
    std::ranges::fill(state.refusals, 1);
    // Programs get these answers in the ordinary course of their work, and by chance.
    for (const int error : {EADDRINUSE,   EAGAIN,       EALREADY,   EBADF,    EBUSY,   ECHILD,
                            ECONNABORTED, ECONNREFUSED, ECONNRESET, EEXIST,   EFAULT,  EINPROGRESS,
                            EINTR,        EIO,          EISCONN,    EISDIR,   ENODATA, ENOENT,
                            ENOTCONN,     ENOTDIR,      ENOTEMPTY,  ENOTSOCK, ENOTTY,  ENXIO,
                            EPIPE,        ERANGE,       ESPIPE,     ESRCH,    ETIME,   ETIMEDOUT}) {
        state.refusals[error] = 0;
    }
}

ino_t inode_at(const char* path) {
    struct stat info{};
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

template <typename Value>
Value* mapped_array(bpf_object* object, const char* name, std::size_t length) {
    void* memory = mmap(nullptr, sizeof(Value) * length, PROT_READ | PROT_WRITE, MAP_SHARED,
                        STACKRIG_BPF(bpf_object__find_map_fd_by_name)(object, name), 0);
    if (memory == MAP_FAILED) {
        throw_errno("map the log of events");
    }
    return static_cast<Value*>(memory);
}

/// To copy so large a mapping would slow each fork, so a process that reads the log maps its own.
WatcherEvent* mapped_log() {
    static WatcherEvent* log = nullptr;
    static pid_t owner = 0;
    if (const pid_t self = getpid(); owner != self) {
        log = mapped_array<WatcherEvent>(the_watcher.object, "events", WATCHER_LOG_LENGTH);
        madvise(log, sizeof(WatcherEvent) * WATCHER_LOG_LENGTH, MADV_DONTFORK);
        owner = self;
    }
    return log;
}

/// Nothing is freed, since the kernel drops it all with the rig's last descriptor.
void load_watcher(Watcher& loaded) {
    const auto check = [](long result) {
        if (result != 0) {
            throw Error("the kernel does not load the rig's BPF program (" +
                        errno_text(static_cast<int>(-result)) +
                        "); that takes Linux 5.13 or later with BTF, and root outside any user "
                        "namespace, so in a container give --privileged, or else " +
                        use_lab());
        }
    };
    STACKRIG_BPF(libbpf_set_print)(nullptr);
    const std::string_view code = watcher_object();
    bpf_object* object = STACKRIG_BPF(bpf_object__open_mem)(code.data(), code.size(), nullptr);
    check(STACKRIG_BPF(libbpf_get_error)(object));
    loaded.object = object;
    check(STACKRIG_BPF(bpf_object__load)(object));
    loaded.state = mapped_array<WatcherState>(object, "state", 1);
    loaded.state->root = inode_at("/");
    loaded.state->pid_namespace = static_cast<__u32>(inode_at("/proc/self/ns/pid"));
    loaded.state->mount_namespace = static_cast<__u32>(inode_at("/proc/self/ns/mnt"));
    describe_calls(*loaded.state);
    // A return whose call was not seen would pass for a filter's answer, so calls come first.
    for (const char* name : {"on_call", "on_return", "on_fork", "on_exec", "on_exit"}) {
        bpf_program* program = STACKRIG_BPF(bpf_object__find_program_by_name)(object, name);
        bpf_link* link = STACKRIG_BPF(bpf_program__attach)(program);
        check(STACKRIG_BPF(libbpf_get_error)(link));
        loaded.links.at(loaded.programs.size()) = link;
        loaded.programs.push_back(STACKRIG_BPF(bpf_program__fd)(program));
    }
}

/// The kernel does not run a program on a CPU where it is running already.
std::uint64_t count_skipped_runs() {
    std::uint64_t count = 0;
    for (const int program : the_watcher.programs) {
        bpf_prog_info info{};
        __u32 size = sizeof info;
        STACKRIG_BPF(bpf_obj_get_info_by_fd)(program, &info, &size);
        count += info.recursion_misses;
    }
    return count;
}

std::uint64_t load_shared(__u64& value) {
    return std::atomic_ref(value).load();
}

} // namespace

const Expected<>& watch_host() {
    static const Expected<> watching = []() -> Expected<> {
        if (watcher_object().empty()) {
            return because("the rig can watch processes only on x86-64");
        }
        try {
            load_watcher(the_watcher);
        } catch (const Error& error) {
            return because(error.what());
        }
        return {};
    }();
    return watching;
}

EventLog::EventLog() {
    if (watch_host()) {
        skipped_runs_ = count_skipped_runs();
        place_ = load_shared(the_watcher.state->count);
        begin_round();
    }
}

void EventLog::read(const std::function<void(const WatcherEvent&)>& take) {
    const std::uint64_t end = watch_host() ? load_shared(the_watcher.state->count) : 0;
    WatcherEvent* log = place_ < end ? mapped_log() : nullptr;
    for (; place_ < end && !has_wrapped_; ++place_) {
        WatcherEvent& slot = log[place_ % WATCHER_LOG_LENGTH];
        // Another CPU may still be writing it.
        const auto is_written = [&] { return load_shared(slot.place) > place_; };
        has_wrapped_ = !is_written() && !wait_until(is_written, after(Seconds{5}));
        const WatcherEvent event = slot;
        has_wrapped_ |= load_shared(the_watcher.state->count) - place_ > WATCHER_LOG_LENGTH;
        if (!has_wrapped_) {
            take(event);
        }
    }
}

bool EventLog::is_whole() const {
    return watch_host() && !has_wrapped_ && count_skipped_runs() == skipped_runs_;
}

void EventLog::begin_round() {
    if (watch_host()) {
        ++std::atomic_ref(the_watcher.state->round);
    }
}

} // namespace stackrig
