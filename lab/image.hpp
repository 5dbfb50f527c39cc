#pragma once

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/text.hpp"
#include "lab/remote.hpp"
#include "lab/system.hpp"

namespace stackrig {

/// The text of a file in lab/image.
std::string_view lab_script(const std::string& name);

/// Runs one of those on this host, with `folder` and then `arguments`, for as long as it takes.
/// It finds host-apt.conf in the folder.
/// `doing` is for the progress line. If it fails, the reason is its last words.
Expected<> run_host_script(const std::string& name, const fs::path& folder,
                           const Strings& arguments, const std::string& doing);

/// Why the lab cannot run on this host, with the fix.
Expected<> can_run_lab(const LabSystem& system = {});

/// The folder of the system's image, without the user's software. It may not be there yet.
fs::path image_folder(const LabSystem& system);

/// Fills that folder unless the cache has it. The caller holds the cache's lock.
void provide_image(const LabSystem& system);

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

/// The folder of the layer with the system's software, or of its image if it has none. Its name
/// changes with all that the user gave.
fs::path top_folder(const LabSystem& system);

/// Installs the packages in the guest, and runs the scripts there. `layer` keeps the packages, so
/// that each boot gets the same versions. Throws InputError if one of them fails.
void add_software(Remote& guest, const Software& software, const fs::path& layer);

/// It has a folder for each image, with its snapshots, and in that one for each layer of software.
fs::path lab_cache();

/// The folder of the image, or of the layer on an image, that `recipe` makes.
fs::path image_folder_for(std::string_view recipe);
fs::path layer_folder_for(const fs::path& image, std::string_view recipe);

/// Held while the cache is written to.
Fd lock_lab_cache();

/// Makes `folder` whole or not at all, by having `fill` write into a draft of it.
void fill_cache_folder(const fs::path& folder, const std::string& summary,
                       const std::function<void(const fs::path&)>& fill);

struct CacheEntry {
    fs::path folder;
    std::string summary;
    /// On disk, and without an image's layers.
    std::uintmax_t bytes = 0;

    [[nodiscard]] std::string name() const { return folder.filename(); }
};

/// Each image, followed by its layers.
std::vector<CacheEntry> cache_entries();

/// Removes the entries that have one of `names` as their name or summary, or all if none is given.
/// An image takes its layers with it. Throws InputError, and removes nothing, if one is not there.
void clean_lab_cache(const Strings& names);

} // namespace stackrig
