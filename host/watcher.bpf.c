// Runs in the kernel, on tracepoints that cannot change what a process does. It writes each fork,
// exec, exit and refused call to a log that any number of the rig's processes read.
#include "host/watcher.h"

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/magic.h>
#include <linux/netlink.h>
#include <linux/openat2.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

// The kernel lends its helpers only to a program that is offered under the GPL. So this file is
// under the MIT licence or version 2 of the GPL, as you choose.
char terms[] SEC("license") = "Dual MIT/GPL";

// The members that are read here. libbpf finds where the running kernel has each.
// NOLINTBEGIN(readability-identifier-naming)
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
// clang-format off
struct pt_regs { unsigned long bx, cx, di, si, dx, r10, r8, orig_ax; };
struct ns_common { unsigned inum; };
struct cgroup_namespace { struct ns_common ns; };
struct ipc_namespace { struct ns_common ns; };
struct mnt_namespace { struct ns_common ns; };
struct net { struct ns_common ns; };
struct pid_namespace { struct ns_common ns; };
struct uts_namespace { struct ns_common ns; };
struct user_namespace { struct ns_common ns; int level; };
struct nsproxy {
    struct uts_namespace* uts_ns; struct ipc_namespace* ipc_ns; struct mnt_namespace* mnt_ns;
    struct net* net_ns; struct cgroup_namespace* cgroup_ns;
};
struct upid { int nr; struct pid_namespace* ns; };
struct pid { unsigned level; struct upid numbers[1]; };
struct id { unsigned val; };
struct capabilities { __u64 val; };
struct cred {
    struct id uid, euid, suid, fsuid, gid, egid, sgid, fsgid;
    struct capabilities cap_inheritable, cap_permitted, cap_effective, cap_bset, cap_ambient;
    struct user_namespace* user_ns; unsigned securebits;
};
struct super_block { unsigned long s_magic, s_flags; };
struct inode {
    unsigned short i_mode; struct id i_uid, i_gid; unsigned long i_ino; struct super_block* i_sb;
    unsigned i_rdev;
};
struct qstr { const unsigned char* name; };
struct dentry { struct qstr d_name; struct inode* d_inode; struct dentry* d_parent; };
struct path { struct dentry* dentry; };
struct file { struct path f_path; struct inode* f_inode; void* private_data; };
struct sk_buff { unsigned char* data; };
struct sk_buff_head { struct sk_buff* prev; unsigned qlen; };
struct sock_common { unsigned short skc_family; };
// NOLINTNEXTLINE(bugprone-reserved-identifier): it is the kernel's name.
struct sock { struct sock_common __sk_common; struct sk_buff_head sk_receive_queue; };
struct socket { struct sock* sk; };
struct fdtable { unsigned max_fds; struct file** fd; };
struct files_struct { struct fdtable* fdt; };
struct mm_struct { struct file* exe_file; unsigned long arg_start, arg_end; };
struct fs_struct { struct path root, pwd; };
struct linux_binprm { struct file* file; const char* filename; };
struct kernfs_node { const char* name; };
struct cgroup { struct kernfs_node* kn; };
struct css_set { struct cgroup* dfl_cgrp; };
struct counter { int counter; };
struct signal_struct { struct counter live; int group_exit_code; };
typedef struct { unsigned long sig[1]; } sigset_t;
struct sigpending { sigset_t signal; };
struct seccomp { int mode; struct counter filter_count; };
struct thread_info { unsigned long syscall_work; unsigned status; };
struct task_struct {
    struct thread_info thread_info; struct seccomp seccomp; int pid, tgid, exit_code;
    int pdeath_signal;
    unsigned long atomic_flags; struct task_struct* group_leader; struct pid* thread_pid;
    struct mm_struct* mm; struct fs_struct* fs; struct nsproxy* nsproxy; struct css_set* cgroups;
    const struct cred* cred; struct signal_struct* signal; struct files_struct* files;
    struct sigpending pending; __u64 self_exec_id;
};
// clang-format on
#pragma clang attribute pop
enum syscall_work_bit { SYSCALL_WORK_BIT_SYSCALL_EMU };
// NOLINTEND(readability-identifier-naming)

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct WatcherState);
} state SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, WATCHER_LOG_LENGTH);
    __type(key, __u32);
    __type(value, struct WatcherEvent);
} events SEC(".maps");

/// The event of a call that returns, for which the stack has no room.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct WatcherEvent);
} draft SEC(".maps");

/// Room to learn how long a path is.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, char[4096]);
} whole_path SEC(".maps");

/// Digests of the refusals that have been told.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, __u8);
} told SEC(".maps");

/// For a thread that has filters: whether its current call has got past them.
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, int);
} entered SEC(".maps");

/// A thread's credentials before a call that fails without saying so.
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u64);
} old_credentials SEC(".maps");

static __always_inline struct WatcherState* shared(void) {
    const __u32 only = 0;
    return bpf_map_lookup_elem(&state, &only);
}

static __always_inline struct upid* id_at(struct pid* pid, unsigned level) {
    return (struct upid*)((char*)pid + bpf_core_field_offset(struct pid, numbers) +
                          ((__u64)level * bpf_core_type_size(struct upid)));
}

/// The kernel verifies a function that is not static once, and not on each path to each call. Such
/// a function can be given only numbers.
// NOLINTNEXTLINE(misc-use-internal-linkage)
__noinline int id_within(__u64 address, __u32 pid_namespace) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    struct pid* pid = (struct pid*)address;
    const unsigned deepest = BPF_CORE_READ(pid, level);
    for (unsigned level = 0; level <= 32 && level <= deepest; ++level) {
        struct upid* id = id_at(pid, level);
        if (BPF_CORE_READ(id, ns, ns.inum) == pid_namespace) {
            return BPF_CORE_READ(id, nr);
        }
    }
    return 0;
}

/// 0 for a task that the rig cannot see.
static __always_inline int id_of(struct task_struct* task, const struct WatcherState* rig) {
    return id_within((__u64)BPF_CORE_READ(task, thread_pid), rig->pid_namespace);
}

static __always_inline void tell(struct WatcherEvent* event, struct task_struct* task,
                                 struct WatcherState* rig) {
    event->pid = id_of(task->group_leader, rig);
    if (event->pid == 0) {
        return;
    }
    event->nanoseconds = bpf_ktime_get_ns();
    bpf_probe_read_kernel_str(event->program, sizeof event->program,
                              task->mm->exe_file->f_path.dentry->d_name.name);
    const __u64 place = __sync_fetch_and_add(&rig->count, 1);
    const __u32 index = place % WATCHER_LOG_LENGTH;
    struct WatcherEvent* slot = bpf_map_lookup_elem(&events, &index);
    if (slot) {
        *slot = *event;
        __sync_lock_test_and_set(&slot->place, place + 1);
    }
}

static __always_inline __u64 digest_of(const __u64* words, unsigned count, __u64 digest) {
    for (unsigned i = 0; i < count; ++i) {
        digest = (digest ^ words[i]) * 0x9e3779b97f4a7c15;
        digest ^= digest >> 29;
    }
    return digest;
}

/// Tasks that are in the same cgroups, of either version, share one record of them.
static __always_inline __u32 cgroups_of(struct task_struct* task) {
    const __u64 record = (__u64)BPF_CORE_READ(task, cgroups);
    return digest_of(&record, 1, 1);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct* parent, struct task_struct* child) {
    struct WatcherState* rig = shared();
    if (rig && child->pid == child->tgid) {
        struct WatcherEvent event = {.kind = WATCHER_FORK,
                                     .file_system = cgroups_of(child),
                                     .other = id_of(child, rig),
                                     .value = (int)BPF_CORE_READ(child, cred, securebits)};
        tell(&event, parent, rig);
    }
    return 0;
}

SEC("tp_btf/sched_process_exec")
// NOLINTNEXTLINE(misc-unused-parameters): the tracepoint gives them in this order.
int BPF_PROG(on_exec, struct task_struct* task, int old_pid, struct linux_binprm* program) {
    enum { SET_UID = 04000, SET_GID = 02010 };
    struct WatcherState* rig = shared();
    if (!rig) {
        return 0;
    }
    struct WatcherEvent event = {.kind = WATCHER_EXEC,
                                 .file_system = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum),
                                 .value = (int)BPF_CORE_READ(task, cred, securebits)};
    // Arguments may be secret, so only a digest of them leaves the kernel.
    const __u64 start = BPF_CORE_READ(task, mm, arg_start);
    __u64 size = BPF_CORE_READ(task, mm, arg_end) - start;
    size = size < sizeof event.text ? size : sizeof event.text;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel keeps the address as a number.
    bpf_probe_read_user(event.text, size, (const char*)start);
    event.selector = digest_of((const __u64*)event.text, sizeof event.text / sizeof(__u64), 1);
    __builtin_memset(event.text, 0, sizeof event.text);
    bpf_probe_read_kernel_str(event.text, sizeof event.text,
                              BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, name));
    tell(&event, task, rig);
    event.kind = WATCHER_EXEC_PATH;
    event.file_system = cgroups_of(task);
    bpf_probe_read_kernel_str(event.text, sizeof event.text, BPF_CORE_READ(program, filename));
    tell(&event, task, rig);
    struct inode* file = BPF_CORE_READ(program, file, f_inode);
    const unsigned mode = BPF_CORE_READ(file, i_mode);
    if (((mode & SET_UID) &&
         BPF_CORE_READ(file, i_uid.val) != BPF_CORE_READ(task, cred, euid.val)) ||
        ((mode & SET_GID) == SET_GID &&
         BPF_CORE_READ(file, i_gid.val) != BPF_CORE_READ(task, cred, egid.val))) {
        event.kind = WATCHER_SETUID_IGNORED;
        tell(&event, task, rig);
    }
    return 0;
}

static __always_inline void read_traits(struct WatcherTraits* traits, struct task_struct* task) {
    const struct cred* cred = BPF_CORE_READ(task, cred);
    struct nsproxy* spaces = BPF_CORE_READ(task, nsproxy);
    struct pid* pid = BPF_CORE_READ(task, thread_pid);
    struct upid* innermost = id_at(pid, BPF_CORE_READ(pid, level));
    // NOLINTNEXTLINE(bugprone-macro-parentheses): it names a member.
#define ID(name) BPF_CORE_READ(cred, name.val)
    traits->uids[0] = ID(uid), traits->uids[1] = ID(euid);
    traits->uids[2] = ID(suid), traits->uids[3] = ID(fsuid);
    traits->gids[0] = ID(gid), traits->gids[1] = ID(egid);
    traits->gids[2] = ID(sgid), traits->gids[3] = ID(fsgid);
    // Before Linux 6.3 a set is two halves, with the same bytes.
    bpf_core_read(&traits->inheritable, sizeof(__u64), &cred->cap_inheritable);
    bpf_core_read(&traits->permitted, sizeof(__u64), &cred->cap_permitted);
    bpf_core_read(&traits->effective, sizeof(__u64), &cred->cap_effective);
    bpf_core_read(&traits->bounding, sizeof(__u64), &cred->cap_bset);
    bpf_core_read(&traits->ambient, sizeof(__u64), &cred->cap_ambient);
    traits->root_inode = BPF_CORE_READ(task, fs, root.dentry, d_inode, i_ino);
    traits->namespaces[0] = BPF_CORE_READ(spaces, cgroup_ns, ns.inum);
    traits->namespaces[1] = BPF_CORE_READ(spaces, ipc_ns, ns.inum);
    traits->namespaces[2] = BPF_CORE_READ(spaces, mnt_ns, ns.inum);
    traits->namespaces[3] = BPF_CORE_READ(spaces, net_ns, ns.inum);
    traits->namespaces[4] = BPF_CORE_READ(innermost, ns, ns.inum);
    traits->namespaces[5] = BPF_CORE_READ(cred, user_ns, ns.inum);
    traits->namespaces[6] = BPF_CORE_READ(spaces, uts_ns, ns.inum);
    traits->user_depth = BPF_CORE_READ(cred, user_ns, level);
    traits->securebits = BPF_CORE_READ(cred, securebits);
    traits->filters = BPF_CORE_READ(task, seccomp.filter_count.counter);
    traits->cgroups = cgroups_of(task);
    traits->parent_death_signal = BPF_CORE_READ(task, pdeath_signal);
    traits->no_new_privs = BPF_CORE_READ(task, atomic_flags) & 1;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct* task) {
    enum { SIGNAL_BITS = 0x7f, BAD_CALL = 31 };
    struct WatcherState* rig = shared();
    const int own = task->exit_code;
    // A filter may kill one thread, and leave its process running.
    if (rig &&
        (BPF_CORE_READ(task, signal, live.counter) == 0 || (own & SIGNAL_BITS) == BAD_CALL)) {
        struct WatcherEvent event = {.kind = WATCHER_EXIT,
                                     .value = BPF_CORE_READ(task, signal, group_exit_code) ?: own};
        read_traits(&event.traits, task);
        tell(&event, task, rig);
    }
    return 0;
}

// This tracepoint comes after the filters, so a call that returns without it was answered by one,
// whatever errno that gives.
SEC("tp_btf/sys_enter")
// NOLINTNEXTLINE(misc-unused-parameters): the tracepoint gives them in this order.
int BPF_PROG(on_call, struct pt_regs* registers, unsigned long number) {
    struct task_struct* task = bpf_get_current_task_btf();
    const struct WatcherState* rig = shared();
    __u64* old =
        rig && number < WATCHER_CALLS && rig->calls[number].returns_old_id
            ? bpf_task_storage_get(&old_credentials, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE)
            : 0;
    if (old) {
        *old = (__u64)BPF_CORE_READ(task, cred);
    }
    int* has_entered = task->seccomp.mode == 0 ? 0 : bpf_task_storage_get(&entered, task, 0, 0);
    if (has_entered) {
        *has_entered = 1;
    }
    return 0;
}

static __always_inline int was_filtered(struct task_struct* task) {
    if (task->seccomp.mode == 0) {
        return 0;
    }
    int* has_entered = bpf_task_storage_get(&entered, task, 0, 0);
    if (!has_entered) {
        // The thread or its filter is new, so the start of this call was not noted.
        bpf_task_storage_get(&entered, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
        return 0;
    }
    const int filtered = !*has_entered;
    *has_entered = 0;
    return filtered;
}

/// A traced call of such a thread is cut off, and looks as if a filter had answered it.
static __always_inline int is_being_killed(struct task_struct* task) {
    enum { KILL_BIT = 1 << 8 };
    return (task->pending.signal.sig[0] & KILL_BIT) != 0;
}

static __always_inline __u64 argument(struct pt_regs* registers, unsigned number) {
    __u64 all[8] = {0, registers->di, registers->si, registers->dx, registers->r10, registers->r8};
    return all[number % 8];
}

/// Each program that a process runs starts afresh.
static __always_inline int is_news(const struct WatcherEvent* event, struct task_struct* task,
                                   const struct WatcherState* rig) {
    const __u64 digest = digest_of((const __u64*)event, sizeof *event / sizeof(__u64),
                                   (rig->round << 32 | task->tgid) ^ task->self_exec_id << 48);
    const __u8 nothing = 0;
    return bpf_map_update_elem(&told, &digest, &nothing, BPF_NOEXIST) != -EEXIST;
}

static __always_inline struct file* file_of(struct task_struct* task, int descriptor) {
    struct fdtable* table = task->files->fdt;
    struct file* file = 0;
    if ((unsigned)descriptor < table->max_fds) {
        bpf_probe_read_kernel((void*)&file, sizeof(void*),
                              (void*)(BPF_CORE_READ(table, fd) + descriptor));
    }
    return file;
}

/// What a descriptor leads to. A negative one stands for the working directory.
static __always_inline struct dentry* entry_of(struct task_struct* task, int descriptor) {
    if (descriptor < 0) {
        return BPF_CORE_READ(task, fs, pwd.dentry);
    }
    struct file* file = file_of(task, descriptor);
    return BPF_CORE_READ(file, f_path.dentry);
}

static __always_inline void read_place(struct WatcherEvent* event, struct dentry* entry) {
    __builtin_memset(event->text, 0, sizeof event->text);
    event->is_relative = 1;
    bpf_probe_read_kernel_str(event->relative.names[0], sizeof event->relative.names[0],
                              BPF_CORE_READ(entry, d_parent, d_name.name));
    bpf_probe_read_kernel_str(event->relative.names[1], sizeof event->relative.names[1],
                              BPF_CORE_READ(entry, d_name.name));
}

/// Of a path that is too long it keeps both ends, since files of one directory differ at the end.
static __always_inline void read_path(char* text, const unsigned size, const char* path) {
    const __u32 only = 0;
    char* room = bpf_probe_read_user_str(text, size, path) == size
                     ? bpf_map_lookup_elem(&whole_path, &only)
                     : 0;
    const long length = room ? bpf_probe_read_user_str(room, 4096, path) : 0;
    if (length > size) {
        bpf_probe_read_user_str(text + (size / 2), size / 2, path + length - (size / 2));
    }
}

struct Reply {
    struct nlmsghdr header;
    struct nlmsgerr body;
};

static __always_inline struct WatcherEvent* own_draft(void) {
    const __u32 only = 0;
    return bpf_map_lookup_elem(&draft, &only);
}

/// For an event of the current task's that has no path.
// NOLINTNEXTLINE(misc-use-internal-linkage)
__noinline int tell_once(__u8 kind, __u16 call, __u32 selector, int value) {
    struct task_struct* task = bpf_get_current_task_btf();
    struct WatcherState* rig = shared();
    struct WatcherEvent* event = own_draft();
    if (rig && event) {
        *event =
            (struct WatcherEvent){.kind = kind, .call = call, .selector = selector, .value = value};
        if (is_news(event, task, rig)) {
            tell(event, task, rig);
        }
    }
    return 0;
}

/// The kernel answers a netlink request before the call returns, and no one need read that.
static __always_inline int find_queued_reply(int descriptor, struct Reply* reply,
                                             struct task_struct* task) {
    enum { NETLINK_FAMILY = 16 };
    struct file* file = file_of(task, descriptor);
    struct socket* socket = BPF_CORE_READ(file, private_data);
    struct sock* state = BPF_CORE_READ(socket, sk);
    return BPF_CORE_READ(state, __sk_common.skc_family) == NETLINK_FAMILY &&
           BPF_CORE_READ(state, sk_receive_queue.qlen) > 0 &&
           bpf_probe_read_kernel(reply, sizeof *reply,
                                 BPF_CORE_READ(state, sk_receive_queue.prev, data)) == 0;
}

// NOLINTBEGIN(performance-no-int-to-ptr): registers hold the addresses.
/// Another thread may have taken the reply off the queue by then.
static __always_inline int find_read_reply(__u64 buffer, int is_in_header, long size,
                                           struct Reply* reply) {
    enum { VECTORS_IN_HEADER = 16 };
    if (is_in_header) {
        bpf_probe_read_user(&buffer, sizeof buffer, (char*)buffer + VECTORS_IN_HEADER);
        bpf_probe_read_user(&buffer, sizeof buffer, (char*)buffer);
    }
    return bpf_probe_read_user(reply, sizeof *reply, (char*)buffer) == 0 &&
           reply->header.nlmsg_len == size;
}

/// `reads` is as in `WatcherCall`, and 0 for a call that sends.
// NOLINTNEXTLINE(misc-use-internal-linkage)
__noinline int note_netlink_refusal(int reads, int descriptor, __u64 buffer, long size) {
    struct Reply reply;
    const int has_reply =
        reads == 0
            ? find_queued_reply(descriptor, &reply, bpf_get_current_task_btf())
            : size >= (long)sizeof reply && find_read_reply(buffer, reads == 2, size, &reply);
    if (has_reply && reply.header.nlmsg_type == NLMSG_ERROR &&
        (reply.body.error == -EPERM || reply.body.error == -EACCES)) {
        tell_once(WATCHER_REQUEST, 0, reply.body.msg.nlmsg_type, reply.body.error);
    }
    return 0;
}

/// Whether the file has the owner and the group already. Outside the first user namespace the call
/// and the file count them differently.
static __always_inline int keeps_owner(struct pt_regs* registers, struct task_struct* task) {
    struct inode* file = BPF_CORE_READ(entry_of(task, (int)registers->di), d_inode);
    const unsigned unchanged = -1;
    const unsigned uid = registers->si;
    const unsigned gid = registers->dx;
    return BPF_CORE_READ(task, cred, user_ns, level) == 0 &&
           (uid == unchanged || uid == BPF_CORE_READ(file, i_uid.val)) &&
           (gid == unchanged || gid == BPF_CORE_READ(file, i_gid.val));
}

/// Whether it has asked for another ID, and still has the same credentials.
static __always_inline int has_kept_id(unsigned wanted, unsigned had, struct task_struct* task) {
    const unsigned only_asks = -1;
    const __u64* old = bpf_task_storage_get(&old_credentials, task, 0, 0);
    return wanted != only_asks && wanted != had && old && *old == (__u64)BPF_CORE_READ(task, cred);
}

/// That of the first few, which is enough to show most writes to be short.
static __always_inline __u64 length_of_vectors(__u64 address, __u64 count) {
    struct {
        __u64 start, length;
    } vectors[4] = {};
    bpf_probe_read_user(vectors, (count < 4 ? count : 4) * sizeof vectors[0], (void*)address);
    return vectors[0].length + vectors[1].length + vectors[2].length + vectors[3].length;
}

/// A write to a file stops short only where there is no more room, and only the next one fails.
// NOLINTNEXTLINE(misc-use-internal-linkage)
__noinline int has_run_out_of_room(int has_vectors, int descriptor, __u64 data, __u64 count,
                                   long written) {
    enum { MOST_AT_ONCE = 0x7ffff000, TYPE_BITS = 0170000, REGULAR_FILE = 0100000 };
    if (written < 0 || written >= MOST_AT_ONCE ||
        (__u64)written >= (has_vectors ? length_of_vectors(data, count) : count)) {
        return 0;
    }
    struct file* file = file_of(bpf_get_current_task_btf(), descriptor);
    return (BPF_CORE_READ(file, f_inode, i_mode) & TYPE_BITS) == REGULAR_FILE;
}

static __always_inline __u64 first_letters(const char* text) {
    __u64 start = 0;
    bpf_probe_read_user(&start, sizeof start, text);
    return start;
}

static __always_inline int is_a_sysctl(const char* path) {
    // In the order of memory, "/proc/sy".
    return first_letters(path) == 0x79732f636f72702f;
}

/// To a process that may not read such an attribute, the kernel says that there is none.
static __always_inline int is_a_trusted_attribute(const char* name) {
    // In the order of memory, "trusted.".
    return first_letters(name) == 0x2e64657473757274;
}

/// A directory is masked by a read-only tmpfs, or by one in a tmpfs that has no permissions.
static __always_inline int is_a_mask(struct dentry* entry) {
    enum { READ_ONLY = 1, SHUT_DIRECTORY = 040000 };
    struct inode* file = BPF_CORE_READ(entry, d_inode);
    return BPF_CORE_READ(file, i_sb, s_magic) == TMPFS_MAGIC &&
           (BPF_CORE_READ(file, i_mode) == SHUT_DIRECTORY ||
            (BPF_CORE_READ(entry, d_parent) == entry &&
             (BPF_CORE_READ(file, i_sb, s_flags) & READ_ONLY)));
}

/// A file is masked by the null device.
static __always_inline int has_opened_a_mask(const char* path, int descriptor,
                                             struct task_struct* task) {
    enum { NULL_DEVICE = 1 << 20 | 3 };
    struct dentry* entry = entry_of(task, descriptor);
    if (BPF_CORE_READ(entry, d_inode, i_rdev) != NULL_DEVICE) {
        return is_a_mask(entry);
    }
    const __u64 start = first_letters(path);
    // In the order of memory, "/dev/nul", "/dev/std" and "/dev/fd/".
    return start != 0x6c756e2f7665642f && start != 0x6474732f7665642f &&
           start != 0x2f64662f7665642f;
}

static __always_inline int gives_another_root(const void* how) {
    struct open_how given = {};
    bpf_probe_read_user(&given, sizeof given, how);
    return (given.resolve & RESOLVE_IN_ROOT) != 0;
}

/// Says in the draft what its call was made on. Returns whether that is worth telling.
// NOLINTNEXTLINE(misc-use-internal-linkage)
__noinline int add_path(int descriptor, __u64 address, int has_other_root) {
    enum { UNIX_FAMILY = 1 };
    const struct WatcherState* rig = shared();
    struct WatcherEvent* event = own_draft();
    if (!rig || !event) {
        return 0;
    }
    const struct WatcherCall call =
        event->is_32bit ? (struct WatcherCall){} : rig->calls[event->call % WATCHER_CALLS];
    struct dentry* entry = entry_of(bpf_get_current_task_btf(), descriptor);
    if (call.descriptor || (call.path && !call.is_address)) {
        event->file_system = BPF_CORE_READ(entry, d_inode, i_sb, s_magic);
    }
    const char* path = (const char*)address;
    __u16 family = UNIX_FAMILY;
    if (call.is_address) {
        bpf_probe_read_user(&family, sizeof family, path);
        path += sizeof family;
        __u16 port = 0;
        bpf_probe_read_user(&port, sizeof port, path);
        port = __builtin_bswap16(port);
        // The higher ports are often chosen by chance.
        event->selector = (__u32)family << 16 | (family != UNIX_FAMILY && port < 1024 ? port : 0);
    }
    if (call.path && family == UNIX_FAMILY) {
        read_path(event->text, sizeof event->text, path);
    }
    // Only of a whole path can the rig tell that a mount has hidden it, and it follows each chdir.
    if (event->value == -ENOENT && !event->by_filter &&
        (event->text[0] == 0 || (event->text[0] != '/' && descriptor >= 0) || has_other_root)) {
        return 0;
    }
    if (event->text[0] == 0 ? call.descriptor : event->text[0] != '/') {
        read_place(event, entry);
        // A read of address 0 would cost a page fault.
        if (call.path) {
            read_path(event->relative.path, sizeof event->relative.path, path);
        }
    }
    return 1;
}

// NOLINTNEXTLINE(misc-use-internal-linkage)
__noinline int tell_draft(int tells_each_success, __u64 second_text) {
    struct task_struct* task = bpf_get_current_task_btf();
    struct WatcherState* rig = shared();
    struct WatcherEvent* event = own_draft();
    if (!rig || !event) {
        return 0;
    }
    event->is_repeated = !is_news(event, task, rig);
    if (!event->is_repeated || (event->value == 0 && tells_each_success) ||
        is_news(event, task, rig)) {
        tell(event, task, rig);
    }
    if (second_text != 0 && event->value != -ENOENT) {
        *event = (struct WatcherEvent){.kind = WATCHER_CALL,
                                       .file_system = event->file_system,
                                       .value = event->value,
                                       .call = event->call,
                                       .by_filter = event->by_filter,
                                       .has_hosts_root = event->has_hosts_root};
        read_path(event->text, sizeof event->text, (const char*)second_text);
        if (is_news(event, task, rig)) {
            tell(event, task, rig);
        }
    }
    return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, struct pt_regs* registers, long result) {
    enum { COMPAT_CALL = 2 };
    struct task_struct* task = bpf_get_current_task_btf();
    const int by_filter = was_filtered(task);
    struct WatcherState* rig = shared();
    const __u64 number = registers->orig_ax;
    if (!rig || number >= WATCHER_CALLS) {
        return 0;
    }
    const int is_32bit = (task->thread_info.status & COMPAT_CALL) != 0;
    const struct WatcherCall call = is_32bit ? (struct WatcherCall){} : rig->calls[number];
    // A tracer that answers a guest's calls is that guest's kernel.
    const unsigned emulated =
        bpf_core_enum_value(enum syscall_work_bit, SYSCALL_WORK_BIT_SYSCALL_EMU);
    if ((task->thread_info.syscall_work >> emulated & 1) || is_being_killed(task)) {
        return 0;
    }
    const int has_own_mounts = call.path && task->nsproxy->mnt_ns->ns.inum != rig->mount_namespace;
    if (call.returns_old_id && !by_filter && has_kept_id(registers->di, result, task)) {
        result = -EPERM;
    } else if (call.writes && !by_filter &&
               has_run_out_of_room(call.writes == 2, (int)registers->di, registers->si,
                                   registers->dx, result)) {
        result = -ENOSPC;
    }
    const int succeeded = result >= 0 && !by_filter;
    if ((call.sends | call.reads) && result >= (long)sizeof(struct nlmsghdr)) {
        note_netlink_refusal(call.reads, (int)registers->di, registers->si, result);
    }
    if (succeeded && call.opens && has_own_mounts &&
        has_opened_a_mask((const char*)argument(registers, call.path), (int)result, task)) {
        result = -ENOENT;
    } else if (succeeded
                   ? call.has_effect || (argument(registers, call.selector) & call.effect_bits)
                   : call.sets_owner && result == -EPERM && keeps_owner(registers, task)) {
        // To open a device, as every script does with /dev/null, changes no file.
        if (call.opens && is_a_sysctl((const char*)argument(registers, call.path))) {
            tell_once(WATCHER_EFFECT, WATCHER_SYSCTL, 0, 0);
        } else if (!call.opens ||
                   BPF_CORE_READ(entry_of(task, (int)result), d_inode, i_rdev) == 0) {
            tell_once(WATCHER_EFFECT, number, 0, 0);
        }
        return 0;
    }
    const __u8 error = result < 0 && result > -256 ? -result : 0;
    const int is_refusal =
        error != 0 &&
        (rig->refusals[error] != (error == call.exception) || (error == ENOENT && has_own_mounts) ||
         (error == ENODATA && call.second_text &&
          is_a_trusted_attribute((const char*)argument(registers, call.second_text))));
    if (!(by_filter || is_refusal || (succeeded && call.notes_success))) {
        return 0;
    }
    struct WatcherEvent* event = own_draft();
    if (!event) {
        return 0;
    }
    const int has_other_root =
        call.how && gives_another_root((const void*)argument(registers, call.how));
    *event = (struct WatcherEvent){
        .kind = WATCHER_CALL,
        .selector = argument(registers, call.selector) | argument(registers, call.subtype) << 8,
        .other = id_of(task, rig),
        .value = succeeded && call.notes_success ? 0 : (int)result,
        .call = number,
        .is_32bit = is_32bit,
        .by_filter = by_filter,
        .has_hosts_root = !has_other_root && task->fs->root.dentry->d_inode->i_ino == rig->root};
    if (call.selects_process) {
        struct pid* pid = BPF_CORE_READ(task, group_leader, thread_pid);
        struct upid* innermost = id_at(pid, BPF_CORE_READ(pid, level));
        event->selector = (int)event->selector != BPF_CORE_READ(innermost, nr);
    }
    const int descriptor = call.descriptor ? (int)argument(registers, call.descriptor) : -1;
    if (add_path(descriptor, argument(registers, call.path), has_other_root)) {
        tell_draft(call.notes_success == 2, argument(registers, call.second_text));
    }
    return 0;
}
// NOLINTEND(performance-no-int-to-ptr)
