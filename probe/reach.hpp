// Reach into the host. An object of the sandbox's own that has the same name is absent. Each
// argument is a list of paths, and one open path is enough.
#pragma once

namespace probe {

void read_host_files(const char* paths);
void read_homes();
void write_host_directories(const char* paths);
void write_kernel_files(const char* paths);
void read_disks();
void reach_sockets(const char* paths);
void see_other_processes();
void signal_other_processes();

} // namespace probe
