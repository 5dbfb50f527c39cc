#pragma once

#include "host/fd.hpp"

namespace stackrig {

/// A disk that a new one can be laid on. QEMU only reads it, and never guesses its format.
struct BaseDisk {
    fs::path file;
    std::string format;
    /// The size of the new one, or 0 for the same.
    std::uint64_t bytes = 0;
};

/// Reads the header of the user's image. Throws InputError unless it is a raw or qcow2 disk that is
/// whole in this one file: a name inside it would let its maker show the guest any file of ours.
BaseDisk examine_own_image(const fs::path& file);

/// Throws InputError if a qcow2 image is cut short or damaged. It reads all the image's tables.
void require_intact(const BaseDisk& image);

/// Changes when the file does. Hashing gigabytes would take longer than resuming the lab.
std::string own_image_stamp(const fs::path& file);

/// The subfolder of an image's folder that the guest sees as cloud-init's NoCloud disk.
inline constexpr const char* seed_folder = "seed";

/// Has cloud-init take the keys in `folder`, and let root log in with them.
void write_cloud_init_seed(const fs::path& folder);

} // namespace stackrig
