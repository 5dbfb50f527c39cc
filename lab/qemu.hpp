#pragma once

#include "host/command.hpp"

#include <memory>

namespace stackrig {

/// Which LSM the guest's kernel runs.
enum class Boot { apparmor, selinux };

inline const char* name_of(Boot boot) {
    return boot == Boot::apparmor ? "apparmor" : "selinux";
}

/// The files of a booted guest: its disk, on top of the image's, and its memory.
struct Snapshot {
    fs::path disk;
    fs::path memory;

    /// It is only good for the QEMU and the accelerator that made it.
    static Snapshot of(Boot boot);
};

/// The lab's QEMU process, which ends with this object.
class Qemu {
public:
    /// Boots onto the snapshot's disk, or else resumes from the snapshot and leaves it unchanged.
    Qemu(Boot boot, bool resume);

    /// The port on 127.0.0.1 that leads to the guest's sshd.
    [[nodiscard]] int ssh_port() const { return port_; }
    /// Throws Error, with its last words, if QEMU has ended.
    void require_alive();
    /// The end of what QEMU and the guest's console have said.
    [[nodiscard]] std::string last_words() const;
    /// Stops the guest for good, and writes its memory.
    void save();
    /// As a power cut would.
    void reset();

private:
    /// Sends a command to the monitor, and returns the answer.
    std::string ask(const std::string& command);

    Boot boot_;
    Fd monitor_;
    Fd log_ = memory_file();
    std::unique_ptr<Child> process_;
    int port_ = 0;
};

} // namespace stackrig
