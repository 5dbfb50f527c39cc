// The marks that systemd's settings leave on a process. These look at the mount or the filter
// itself, so that a user who lacks the permission anyway does not make a setting seem to have
// landed.
#pragma once

namespace probe {

enum class MountFlag : unsigned char { read_only = 1, no_exec = 8 };

void mounts_writable(const char* paths);
void shared_with_host(const char* paths);
void call_delete_module();
void call_adjust_clock();
void call_personality();
void call_set_realtime();
void call_set_setuid_bit();
void reach_kernel_log();
void proc_lacks_option(const char* option);
void map_write_execute();
void namespace_passes_filter(long flag);
// In the place of a digest, this gives a mask in which bit N is set if family N is refused.
void list_refused_families();
void path_accessible();
void path_lacks_mount_flag(MountFlag flag);

} // namespace probe
