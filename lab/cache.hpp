#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

namespace stackrig {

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
