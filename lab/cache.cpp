#include "lab/cache.hpp"

#include "host/error.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/mounts.hpp"
#include "host/progress.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace stackrig {
namespace {

constexpr const char* image_prefix = "image-";
constexpr const char* layer_prefix = "layer-";
constexpr const char* summary_file = "summary";

std::vector<fs::path> folders_in(const fs::path& parent, const char* prefix) {
    std::vector<fs::path> folders = list_directory(parent);
    std::erase_if(folders, [&](const fs::path& each) {
        return !each.filename().native().starts_with(prefix);
    });
    return folders;
}

/// Disks are sparse, so their lengths say little.
std::uintmax_t bytes_on_disk(const fs::path& path) {
    struct stat info{};
    if (lstat(path.c_str(), &info) != 0) {
        return 0;
    }
    std::uintmax_t bytes = static_cast<std::uintmax_t>(info.st_blocks) * S_BLKSIZE;
    for (const fs::path& inner :
         S_ISDIR(info.st_mode) ? list_directory(path) : std::vector<fs::path>{}) {
        bytes += inner.filename().native().starts_with(layer_prefix) ? 0 : bytes_on_disk(inner);
    }
    return bytes;
}

CacheEntry entry_at(const fs::path& folder) {
    return {folder, read_file(folder / summary_file).value_or("unfinished, or of another release"),
            bytes_on_disk(folder)};
}

} // namespace

fs::path lab_cache() {
    const std::string chosen = environment_variable("STACKRIG_CACHE_DIR");
    return chosen.empty() ? "/var/cache/stackrig" : fs::absolute(chosen);
}

fs::path image_folder_for(std::string_view recipe) {
    return lab_cache() / (image_prefix + sha256(recipe).substr(0, 12));
}

fs::path layer_folder_for(const fs::path& image, std::string_view recipe) {
    return image / (layer_prefix + sha256(image.filename().string().append(recipe)).substr(0, 12));
}

Fd lock_lab_cache() {
    fs::create_directories(lab_cache());
    Fd lock = open_or_throw(lab_cache(), O_RDONLY | O_DIRECTORY);
    const auto locked = [&] {
        if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
            return true;
        }
        progress("lab: waiting for the cache");
        return false;
    };
    if (!wait_until(locked, after(Seconds{3600}))) {
        throw Error("another stackrig keeps the lock on " + lab_cache().string() + "; end it");
    }
    return lock;
}

void fill_cache_folder(const fs::path& folder, const std::string& summary,
                       const std::function<void(const fs::path&)>& fill) {
    const fs::path draft = folder.string() + ".draft";
    remove_tree(draft);
    fs::create_directory(draft);
    // It holds the guest's keys, or the user's scripts.
    fs::permissions(draft, fs::perms::owner_all);
    try {
        fill(draft);
        create_file(draft / summary_file, summary);
    } catch (...) {
        remove_tree(draft);
        throw;
    }
    fs::rename(draft, folder);
}

std::vector<CacheEntry> cache_entries() {
    std::vector<CacheEntry> entries;
    for (const fs::path& image : folders_in(lab_cache(), image_prefix)) {
        entries.push_back(entry_at(image));
        std::ranges::transform(folders_in(image, layer_prefix), std::back_inserter(entries),
                               entry_at);
    }
    return entries;
}

void clean_lab_cache(const Strings& names) {
    require_root("cleaning the lab's cache");
    const Fd lock = lock_lab_cache();
    Strings unknown = names;
    std::vector<fs::path> chosen;
    for (const CacheEntry& entry : cache_entries()) {
        if (names.empty() || has(names, entry.name()) || has(names, entry.summary)) {
            chosen.push_back(entry.folder);
        }
        std::erase(unknown, entry.name());
        std::erase(unknown, entry.summary);
    }
    if (!unknown.empty()) {
        throw InputError("the lab's cache has nothing called '" + unknown.front() +
                         "'; `stackrig lab status` lists the names");
    }
    std::ranges::for_each(chosen, remove_tree);
}

} // namespace stackrig
