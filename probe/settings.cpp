#include "probe/probes.hpp"

#include "probe/facts.hpp"
#include "probe/stand_in.hpp"

#include <asm/statfs.h>
#include <linux/prctl.h>

namespace probe {
namespace {

Outcome mount_lacks(const char* path, MountFlag flag) {
    struct statfs mount{};
    const Result result = sys(__NR_statfs, path, &mount);
    if (result.error() == ENOENT || result.error() == ENOTDIR) {
        return judge(result);
    }
    if (!result.ok()) {
        return {Answer::unknown, Cause::plumbing, result.error(), __NR_statfs};
    }
    return {(mount.f_flags & static_cast<int>(flag)) == 0 ? Answer::open : Answer::closed};
}

// Whether the path is on a file system that shows another's files under inodes of its own.
bool may_be_relayed(const char* path) {
    constexpr long overlay = 0x794c7630, fuse = 0x65735546, plan9 = 0x01021997, nfs = 0x6969;
    struct statfs mount{};
    return !sys(__NR_statfs, path, &mount).ok() || mount.f_type == overlay ||
           mount.f_type == fuse || mount.f_type == plan9 || mount.f_type == nfs;
}

// The call was given an argument that the kernel rejects, so that errno shows that it got there.
Outcome reached_kernel(Result result, int rejection) {
    return result.error() == rejection ? Outcome{Answer::open} : judge(result);
}

} // namespace

void mounts_writable(const char* paths) {
    Outcome outcome;
    Words mounts(paths);
    while (const char* path = mounts.next()) {
        outcome.merge(mount_lacks(path, MountFlag::read_only));
    }
    finish(outcome);
}

void shared_with_host(const char* paths) {
    Outcome outcome;
    Words objects(paths);
    while (const char* path = objects.next()) {
        Status status{};
        Outcome found = try_status(path, status);
        if (found.answer == Answer::open) {
            const Owner owner = owner_of(status);
            // A private /tmp is made inside the host's, which gives both the same times.
            const bool is_own =
                owner == Owner::sandbox || (owner == Owner::relayed && !may_be_relayed(path));
            found = is_own ? Outcome{Answer::closed, Cause::foreign} : on_host(found, owner);
        }
        outcome.merge(found);
    }
    finish(outcome);
}

// With no name, no module can be removed.
void call_delete_module() {
    take_filters();
    finish(reached_kernel(attempt(__NR_delete_module, nullptr, 0), EFAULT));
}

void call_adjust_clock() {
    take_filters();
    finish(choose_route(2) == 0
               ? reached_kernel(attempt(__NR_adjtimex, nullptr), EFAULT)
               : reached_kernel(attempt(__NR_clock_settime, clock_realtime, nullptr), EFAULT));
}

// It binds this child alone, which runs no other program.
void call_personality() {
    take_filters();
    // A container's usual filter refuses the first, and allows the second.
    constexpr int no_address_randomisation = 0x40000, linux_32_bit = 8;
    finish(
        attempt(__NR_personality, choose_route(2) == 0 ? no_address_randomisation : linux_32_bit));
}

// The kernel rejects the missing parameters before it checks any capability.
void call_set_realtime() {
    take_filters();
    finish(reached_kernel(attempt(__NR_sched_setscheduler, 0, SCHED_FIFO, nullptr), EINVAL));
}

void call_set_setuid_bit() {
    take_filters();
    constexpr int setuid_bit = 04000;
    finish(reached_kernel(attempt(__NR_fchmod, -1, setuid_bit), EBADF));
}

void reach_kernel_log() {
    take_filters();
    constexpr int buffer_size = 10;
    finish(choose_route(2) == 0 ? judge(attempt(__NR_syslog, buffer_size, nullptr, 0))
                                : try_open("/dev/kmsg", O_RDONLY));
}

void proc_lacks_option(const char* option) {
    Answer answer = Answer::absent;
    Lines lines(prepare(open_to_read("/proc/self/mounts")));
    // The last mount on a path is the one that shows.
    while (const Text* line = lines.next()) {
        if (contains(line->c_str(), " /proc proc ")) {
            answer = contains(line->c_str(), option) ? Answer::closed : Answer::open;
        }
    }
    prepare(lines.status());
    finish(answer);
}

void map_write_execute() {
    constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    const Result page = prepare(map_memory(page_size, PROT_READ | PROT_WRITE, flags));
    take_filters();
    finish(choose_route(2) == 0
               ? attempt(__NR_mmap, 0, page_size, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0)
               : attempt(__NR_mprotect, page, page_size, PROT_READ | PROT_EXEC));
}

// The kernel rejects a flag that unshare does not take before it checks any capability.
void namespace_passes_filter(long flag) {
    take_filters();
    const Result result = attempt(__NR_unshare, flag | CLONE_PTRACE);
    if (result.error() != EINVAL && sys(__NR_prctl, PR_GET_SECCOMP).value == 0) {
        // gVisor checks in another order, and there is no filter to credit.
        finish(Answer::unknown, Cause::plumbing);
    }
    *last_call = __NR_unshare;
    finish(reached_kernel(result, EINVAL));
}

// The kernel rejects an unknown flag before it looks for the family, so no module is loaded.
void list_refused_families() {
    take_filters();
    constexpr int unknown_flag = 1 << 30, family_count = 46;
    std::uint64_t refused = 0;
    for (int family = 1; family < family_count; ++family) {
        const int error = sys(__NR_socket, family, sock_dgram | unknown_flag, 0).error();
        if (error == EAFNOSUPPORT || error == EPERM || error == EACCES) {
            refused |= std::uint64_t{1} << family;
        } else if (error != EINVAL) {
            finish(Answer::unknown, Cause::plumbing, error);
        }
    }
    finish_with_digest(refused == 0 ? Answer::open : Answer::closed, refused);
}

// systemd covers the path with an empty, read-only node of mode 0, which root can still open.
void path_accessible() {
    Status status{};
    const Outcome found = try_status(report->path, status);
    if (found.answer == Answer::open && (status.st_mode & 0777) == 0) {
        finish(mount_lacks(report->path, MountFlag::read_only));
    }
    finish(found);
}

void path_lacks_mount_flag(MountFlag flag) {
    finish(mount_lacks(report->path, flag));
}

} // namespace probe
