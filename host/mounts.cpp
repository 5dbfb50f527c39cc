#include "host/mounts.hpp"

#include "host/error.hpp"
#include "host/files.hpp"

#include <algorithm>
#include <sys/mount.h>

namespace stackrig {
namespace {

std::string unescape(std::string text) {
    for (const auto& [code, letter] :
         {std::pair{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}}) {
        text = replace_all(text, code, letter);
    }
    return text;
}

std::vector<fs::path> mounts_under(const fs::path& path) {
    std::vector<fs::path> points;
    for (const Mount& mount : current_mounts()) {
        if ((mount.point / "").native().starts_with((path / "").native())) {
            points.push_back(mount.point);
        }
    }
    std::ranges::reverse(points);
    return points;
}

} // namespace

std::vector<Mount> parse_mountinfo(std::string_view text) {
    std::vector<Mount> mounts;
    for (const std::string& line : split(text, "\n")) {
        const Strings fields = split(line, " ");
        const auto dash = std::ranges::find(fields, "-");
        if (dash - fields.begin() >= 6 && fields.end() - dash >= 3) {
            mounts.push_back({.root = unescape(fields[3]),
                              .point = unescape(fields[4]),
                              .type = *(dash + 1),
                              .options = split(fields.back(), ","),
                              .device = fields[2],
                              .read_only = has(split(fields[5], ","), "ro")});
        }
    }
    return mounts;
}

std::vector<Mount> current_mounts() {
    return parse_mountinfo(read_file("/proc/self/mountinfo").value_or(""));
}

void remove_tree(const fs::path& path) {
    if (!is_present(path)) {
        return;
    }
    const fs::path real = fs::canonical(path.parent_path()) / path.filename();
    if (const auto points = mounts_under(real); !points.empty()) {
        for (const fs::path& point : points) {
            umount2(point.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
        }
        if (const auto left = mounts_under(real); !left.empty()) {
            throw Error("cannot unmount " + left.front().string());
        }
    }
    std::error_code error;
    fs::remove_all(real, error);
    if (error) {
        throw_errno("remove " + real.string(), error.value());
    }
}

} // namespace stackrig
