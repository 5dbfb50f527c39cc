// What the rig shares with its program in the kernel, host/watcher.bpf.c. It is C, as that is.
#pragma once

#include <linux/types.h>

enum { WATCHER_LOG_LENGTH = 1 << 16, WATCHER_CALLS = 512, WATCHER_NAMESPACES = 7 };

/// In the place of a call's number: a file in /proc/sys has been opened for writing.
enum { WATCHER_SYSCTL = WATCHER_CALLS };

enum WatcherKind {
    WATCHER_FORK,
    WATCHER_EXEC,
    /// It follows an exec, with the path that this was given.
    WATCHER_EXEC_PATH,
    WATCHER_SETUID_IGNORED,
    WATCHER_CALL,
    /// A process's first success at a call that changes something outside it.
    WATCHER_EFFECT,
    /// A netlink request, whose refusal comes in the reply to a call that succeeds.
    WATCHER_REQUEST,
    WATCHER_EXIT
};

/// What a process had when it ended.
struct WatcherTraits {
    /// Real, effective, saved and file system.
    __u32 uids[4];
    __u32 gids[4];
    __u64 inheritable;
    __u64 permitted;
    __u64 effective;
    __u64 bounding;
    __u64 ambient;
    __u64 root_inode;
    /// The inodes of cgroup, ipc, mnt, net, pid, user and uts.
    __u32 namespaces[WATCHER_NAMESPACES];
    __u32 user_depth;
    __u32 filters;
    /// A digest of the cgroups that it is in.
    __u32 cgroups;
    __u16 no_new_privs;
    __u16 securebits;
    /// The signal that it gets when its parent ends.
    __u32 parent_death_signal;
};

/// A relative path, and the last two names of what it starts from, which tell it from others.
struct WatcherPlace {
    char names[2][32];
    char path[108];
};

struct WatcherEvent {
    /// Its place in the log, counted from 1. It is written last.
    __u64 place;
    __u64 nanoseconds;
    /// The argument that says what a call is to do, or at an exec a digest of its arguments.
    __u32 selector;
    /// The magic number of the file system that a call's descriptor is in, at an exec the inode of
    /// the mount namespace, or at a fork and with an exec's path a digest of its cgroups.
    __u32 file_system;
    /// IDs are those of the rig's PID namespace. The other is a fork's child, or a call's thread.
    __s32 pid;
    __s32 other;
    /// A call's result, a wait status, or at a fork or an exec the securebits.
    __s32 value;
    __u16 call;
    __u8 kind;
    __u8 is_32bit : 1;
    /// Whether a seccomp filter answered in the call's place.
    __u8 by_filter : 1;
    __u8 has_hosts_root : 1;
    __u8 is_relative : 1;
    /// Whether the process has met this refusal before. A third time is not told.
    __u8 is_repeated : 1;
    char program[40];
    union {
        /// A call's path, a program's, or at an exec the name of the process's cgroup.
        char text[176];
        struct WatcherPlace relative;
        struct WatcherTraits traits;
    };
};

/// What is to be noted of one native call. Arguments count from 1, and 0 stands for none.
struct WatcherCall {
    __u8 path;
    /// Another text that says what it is to do, such as a new name. It is told as a call of its
    /// own.
    __u8 second_text;
    /// Whether the path is in a socket's address.
    __u8 is_address;
    __u8 selector;
    /// Whether that is a PID, of which it is only told whether it is another process's.
    __u8 selects_process;
    /// One that says more of the selector, and goes into the higher bits.
    __u8 subtype;
    __u8 descriptor;
    /// Whether it reads into its second argument, or with 2 into the message header there.
    __u8 reads;
    /// Whether it sends on the socket in its first argument.
    __u8 sends;
    /// Whether it writes as many bytes as its third argument says, or with 2 as many vectors.
    __u8 writes;
    /// An errno for which this call is the exception, as a refusal or as none.
    __u8 exception;
    /// Whether to tell of its first success, or with 2 of each.
    __u8 notes_success;
    /// Whether a success is an effect.
    __u8 has_effect;
    /// Or else it is one if the selector has any of these.
    __u8 effect_bits;
    /// Whether it opens its path.
    __u8 opens;
    /// Whether it gives its descriptor's file the owner and group in the next two arguments.
    __u8 sets_owner;
    /// Whether it sets an ID, and returns the old one even if it is refused.
    __u8 returns_old_id;
    /// An argument that points to a struct open_how, which may give the path another root.
    __u8 how;
};

struct WatcherState {
    /// How many events there have been.
    __u64 count;
    /// A process's refusal is told once for each value of this.
    __u64 round;
    /// The rig's own, as inodes.
    __u64 root;
    __u32 pid_namespace;
    __u32 mount_namespace;
    /// By errno: whether it is a refusal for any call.
    __u8 refusals[256];
    struct WatcherCall calls[WATCHER_CALLS];
};
