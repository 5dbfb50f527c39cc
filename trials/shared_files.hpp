#pragma once

#include "host/journal.hpp"
#include "trials/launch_request.hpp"

namespace stackrig {

/// The root, image and kernel that a run's sandboxes share.
class SharedFiles {
public:
    SharedFiles(Journal& journal, const TrialOptions& options, std::string id, fs::path folder)
        : journal_(journal), options_(options), id_(std::move(id)), folder_(std::move(folder)) {}

    /// Each is made when first asked for.
    const fs::path& rootfs();
    const fs::path& archive();
    /// That archive as the one layer of an image, in the form that `docker save` writes.
    fs::path image_archive();
    const fs::path& kernel();
    /// The root as an initramfs, without an init.
    const fs::path& packed_root();
    /// Makes the rig's own root afresh. An engine may write to a root on its first launch alone.
    void renew_rootfs();
    /// The image that engines run: the user's by its name, or else one to import from `archive`.
    [[nodiscard]] std::string image() const;
    [[nodiscard]] bool imports_image() const;

    /// The names of those that the run has loaded from archives.
    std::set<std::string> loaded_images;

private:
    Journal& journal_;
    const TrialOptions& options_;
    std::string id_;
    fs::path folder_;
    fs::path rootfs_;
    fs::path archive_;
    fs::path kernel_;
    fs::path packed_root_;
};

} // namespace stackrig
