#include "trials/covered_files.hpp"

#include "host/mounts.hpp"
#include "trials/stand_in_paths.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ranges>

namespace stackrig {
namespace {

void cover_cgroups(Covers::Cgroups how) {
    const std::vector<Mount> mounts = current_mounts();
    for (const auto& each : std::views::reverse(mounts)) {
        const char* point = each.point.c_str();
        const bool is_of_cgroups =
            each.type.starts_with("cgroup") || is_within(point, "/sys/fs/cgroup");
        if (is_of_cgroups &&
            (how == Covers::Cgroups::missing
                 ? umount2(point, MNT_DETACH)
                 : mount(nullptr, point, nullptr,
                         MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
                         nullptr)) != 0) {
            throw_errno("cover " + each.point.string());
        }
    }
}

void cover(const Covers& covers, const fs::path& folder) {
    if (unshare(CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
        throw_errno("make a mount namespace");
    }
    if (covers.cgroups != Covers::Cgroups::usual) {
        cover_cgroups(covers.cgroups);
    }
    if (!covers.zeroed.empty()) {
        fs::create_directories(folder);
        create_file(folder / "zero", "0\n", 0644);
        if (mount((folder / "zero").c_str(), covers.zeroed.c_str(), nullptr, MS_BIND, nullptr) !=
            0) {
            throw_errno("cover " + covers.zeroed.string());
        }
    }
    for (int number = 0; const fs::path& directory : covers.directories) {
        const fs::path layers = folder / std::to_string(number++);
        fs::create_directories(layers);
        // In an upper layer, the device 0:0 stands for a file that has been removed.
        if (mount("none", layers.c_str(), "tmpfs", 0, nullptr) != 0 ||
            mkdir((layers / "upper").c_str(), 0700) != 0 ||
            (!covers.program.empty() &&
             mknod((layers / "upper" / covers.program).c_str(), S_IFCHR, 0) != 0)) {
            throw_errno("make an overlay for " + directory.string());
        }
        if (const auto laid = lay_over(directory, directory, layers); !laid) {
            throw Error(laid.error());
        }
        // The overlay keeps its layers, which a sandbox must not find among the host's mounts.
        umount2(layers.c_str(), MNT_DETACH);
    }
}

int hold(const Covers& covers, const fs::path& folder, Pipe& news) {
    try {
        cover(covers, folder);
    } catch (const std::runtime_error& error) {
        write_all(news.write.get(), error.what());
    }
    news.write.close();
    return pause();
}

} // namespace

CoveredFiles::CoveredFiles(const Covers& covers, const fs::path& folder)
    : holder_([&] { return hold(covers, folder, news_); }),
      link_(proc_path(holder_.process().pid()) / "ns/mnt") {
    news_.write.close();
    std::string failure;
    read_all(news_.read.get(), failure);
    if (struct stat info{}; !failure.empty() || stat(link_->c_str(), &info) != 0) {
        link_ = because(failure.empty() ? "the process that held its mounts has died" : failure);
    } else {
        // Or else an engine that makes no such namespace would seem to have its own.
        launchers_inodes().at("ns/mnt").push_back(inode_ = {info.st_dev, info.st_ino});
    }
}

CoveredFiles::~CoveredFiles() {
    if (inode_) {
        std::erase(launchers_inodes()["ns/mnt"], inode_);
    }
}

} // namespace stackrig
