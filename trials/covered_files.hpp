#pragma once

#include "host/child.hpp"
#include "layers/thread.hpp"

namespace stackrig {

/// How a launch is to find the host's files.
struct Covers {
    enum class Cgroups { usual, missing, read_only };

    Cgroups cgroups = Cgroups::usual;
    /// Each gets an overlay that lacks `program`, if that is named.
    std::set<fs::path> directories = {};
    std::string program = {};
    /// A setting in /proc/sys that is to read as 0.
    fs::path zeroed = {};

    auto operator<=>(const Covers&) const = default;
};

/// A mount namespace with those covers, for launches to enter. It goes with the rig, however that
/// ends, and the host sees nothing of it.
class CoveredFiles : Uncopyable {
public:
    /// `folder` is an empty one, for the overlays.
    CoveredFiles(const Covers& covers, const fs::path& folder);
    ~CoveredFiles();

    /// Its link in /proc, or why it could not be made.
    [[nodiscard]] const Expected<std::string>& link() const { return link_; }

private:
    Pipe news_;
    Child holder_;
    Expected<std::string> link_;
    std::optional<Inode> inode_;
};

} // namespace stackrig
