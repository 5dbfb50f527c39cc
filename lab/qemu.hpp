#pragma once

#include "host/command.hpp"
#include "lab/image.hpp"
#include "lab/system.hpp"

#include <memory>
#include <nlohmann/json_fwd.hpp>

namespace stackrig {

/// How the guest starts: a Debian suite with one LSM or the other, or an image as it is.
enum class Boot { apparmor, selinux, own };

const char* name_of(Boot boot);

/// How many labs this host has the memory and the cores for, and at least one.
std::size_t room_for_labs();

/// The files of a booted guest: its disk, which lies on another, and its memory.
struct SavedVm {
    fs::path disk;
    /// It is written last, so the snapshot is whole if this is there.
    fs::path memory;
};

inline constexpr const char* qemu_program = "qemu-system-x86_64";

/// In QEMU's options a comma ends a value, unless it is doubled.
std::string qemu_option_value(const fs::path& path);

/// The lab's virtual hardware, but for its disk.
struct Machine {
    Machine(const LabSystem& system, Boot how);

    /// In the folder of the image or of a layer. It is only good for the QEMU, the accelerator and
    /// the CPU that made it.
    [[nodiscard]] SavedVm snapshot_in(const fs::path& folder) const;

    Boot boot;
    /// The image's folder.
    fs::path image;
    /// QEMU's command line.
    Strings words;
};

/// Makes an empty disk that shows `base` until it is written to.
void create_overlay(const fs::path& disk, const BaseDisk& base);

/// The lab's QEMU process, which ends with this object.
class Qemu {
public:
    enum class Writes { keep, discard };

    /// Resumes from `memory`, or boots if there is none.
    Qemu(const Machine& machine, const fs::path& disk, Writes writes, const fs::path& memory = {});

    /// The port on 127.0.0.1 that leads to the guest's sshd.
    [[nodiscard]] int ssh_port() const { return port_; }
    /// Throws Error, with its last words, if QEMU has ended.
    void require_alive();
    /// All that QEMU and the guest's console have said.
    [[nodiscard]] std::string console() const;
    /// How much the guest has read from its disk.
    std::uint64_t bytes_read();
    /// Stops the guest for good, and writes its memory.
    void save(const fs::path& memory);
    /// As a power cut would.
    void reset();

private:
    /// Runs a QMP command, and gives what it returns. Throws Error if QEMU refuses.
    nlohmann::json ask(const std::string& command);
    nlohmann::json ask(const std::string& command, const nlohmann::json& arguments);
    nlohmann::json next_message(Deadline deadline);

    Fd monitor_;
    /// The monitor's output that is not yet parsed.
    std::string unread_;
    Fd log_ = memory_file();
    std::unique_ptr<Child> process_;
    int port_ = 0;
};

} // namespace stackrig
