#pragma once

#include "host/cgroups.hpp"
#include "tests/support/support.hpp"

#include <bit>
#include <cstring>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig::test {

/// A cgroup whose BPF program refuses /dev/full, and every other device with the minor number 7.
class DeviceCgroup : Uncopyable {
public:
    DeviceCgroup() {
        fs::create_directory(folder_);
        const std::array<bpf_insn, 5> code{{{BPF_LDX | BPF_MEM | BPF_W, 2, 1, 8, 0},
                                            {BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 1},
                                            {BPF_JMP | BPF_JNE | BPF_K, 2, 0, 1, 7},
                                            {BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0},
                                            {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}}};
        bpf_attr load;
        std::memset(&load, 0, sizeof load);
        bpf_attr attach = load;
        load.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
        load.insn_cnt = code.size();
        load.insns = std::bit_cast<std::uintptr_t>(code.data());
        load.license = std::bit_cast<std::uintptr_t>(&"MIT");
        const Fd program(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load)));
        const Fd cgroup = open_or_throw(folder_, O_RDONLY | O_DIRECTORY);
        attach.target_fd = cgroup.get();
        attach.attach_bpf_fd = program.get();
        attach.attach_type = BPF_CGROUP_DEVICE;
        attach.attach_flags = BPF_F_ALLOW_MULTI;
        REQUIRE(syscall(SYS_bpf, BPF_PROG_ATTACH, &attach, sizeof attach) == 0);
    }
    ~DeviceCgroup() { rmdir(folder_.c_str()); }

    [[nodiscard]] std::string procs() const { return folder_ / "cgroup.procs"; }

private:
    fs::path folder_ = cgroup_folder("0::/", "").value() / ("rig-test-" + random_hex(8));
};

} // namespace stackrig::test
