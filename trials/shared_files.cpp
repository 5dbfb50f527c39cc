#include "trials/shared_files.hpp"

#include "engines/rootfs.hpp"
#include "host/command.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/lsm.hpp"
#include "host/mounts.hpp"
#include "host/progress.hpp"
#include "policies/oci_names.hpp"
#include "trials/exposure/program.hpp"
#include <fmt/format.h>
#include <seccomp.h>

namespace stackrig {
namespace {

void make_own_root(const fs::path& root) {
    fs::create_directory(root);
    label_for_containers(root);
    make_rootfs(root);
    install_probe(root);
}

} // namespace

const fs::path& SharedFiles::rootfs() {
    if (rootfs_.empty() && options_.rootfs.empty()) {
        make_own_root(rootfs_ = folder_ / "rootfs");
    } else if (rootfs_.empty()) {
        lend_mount_points(rootfs_ = fs::canonical(options_.rootfs), journal_);
    }
    return rootfs_;
}

void SharedFiles::renew_rootfs() {
    if (!rootfs_.empty() && options_.rootfs.empty()) {
        remove_tree(rootfs_);
        make_own_root(rootfs_);
    }
}

const fs::path& SharedFiles::archive() {
    if (archive_.empty() && options_.image.empty()) {
        archive_ = folder_ / "rootfs.tar";
        run_or_throw({{"tar", "--create", "--file", archive_, "--directory", rootfs(), "."}},
                     Seconds{1800});
    } else if (archive_.empty()) {
        archive_ = fs::absolute(options_.image);
    }
    return archive_;
}

fs::path SharedFiles::image_archive() {
    const fs::path parts = folder_ / "image";
    fs::path whole = folder_ / "image.tar";
    if (is_present(whole)) {
        return whole;
    }
    fs::create_directory(parts);
    // A layer is known by the hash of its plain bytes, so one that is packed is unpacked first.
    run_or_throw({{"sh", "-c", R"(gzip --decompress --stdout --force <"$0" >"$1")", archive(),
                   parts / "layer.tar"}},
                 Seconds{1800});
    create_file(
        parts / "config.json",
        fmt::format(R"({{"architecture": "{}", "os": "linux", "config": {{"Env": ["PATH={}"]}},)"
                    R"( "rootfs": {{"type": "layers", "diff_ids": ["sha256:{}"]}}}})",
                    names_of_architecture(seccomp_arch_native()).go,
                    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                    sha256_of_file(parts / "layer.tar")));
    create_file(parts / "manifest.json",
                R"([{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [")" + image() +
                    R"(:latest"]}])");
    run_or_throw({{"tar", "--create", "--file", whole, "--directory", parts, "manifest.json",
                   "config.json", "layer.tar"}},
                 Seconds{1800});
    remove_tree(parts);
    return whole;
}

const fs::path& SharedFiles::kernel() {
    if (kernel_.empty()) {
        progress("unpacking a kernel for the guests");
        make_kernel(kernel_ = folder_ / "vmlinux");
    }
    return kernel_;
}

const fs::path& SharedFiles::packed_root() {
    if (packed_root_.empty()) {
        pack_initramfs(rootfs(), packed_root_ = folder_ / "rootfs.cpio");
    }
    return packed_root_;
}

bool SharedFiles::imports_image() const {
    return options_.image.empty() || fs::is_regular_file(options_.image);
}

std::string SharedFiles::image() const {
    return imports_image() ? "localhost/" + id_ : options_.image;
}

} // namespace stackrig
