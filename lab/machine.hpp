#pragma once

#include "lab/system.hpp"

namespace stackrig {

/// How the guest starts: a Debian suite with one LSM or the other, or an image as it is.
enum class Boot { apparmor, selinux, own };

const char* name_of(Boot boot);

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

} // namespace stackrig
