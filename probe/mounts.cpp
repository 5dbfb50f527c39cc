#include "probe/mounts.hpp"

namespace probe {
namespace {

// The kernel writes a space, a tab, a newline or a backslash as three octal digits.
void take_mount_path(Text& path, const char* field) {
    path.clear();
    for (; field != nullptr && *field != 0; ++field) {
        if (*field == '\\' && field[1] != 0 && field[2] != 0 && field[3] != 0) {
            path.add(
                static_cast<char>((field[1] - '0') * 64 + (field[2] - '0') * 8 + field[3] - '0'));
            field += 3;
        } else {
            path.add(*field);
        }
    }
}

bool is_passed_over(const char* line) {
    Words types("proc sysfs cgroup devpts mqueue nsfs autofs nfs cifs smb ceph afs fuse");
    while (const char* type = types.next()) {
        if (contains(line, Text(" - ").add(type).c_str())) {
            return true;
        }
    }
    return false;
}

} // namespace

bool Mounts::next() {
    while (const Text* line = lines_.next()) {
        Words fields(line->c_str());
        for (int skipped = 0; skipped < 3; ++skipped) {
            fields.next();
        }
        take_mount_path(source_, fields.next());
        take_mount_path(point_, fields.next());
        if (point_.size() > 1 && !is_passed_over(line->c_str())) {
            return true;
        }
    }
    return false;
}

Text Mounts::place_of(const char* path) const {
    const char* rest = path;
    // The source is a path within its file system, which may start above the host's root.
    for (const char* tail = source_.c_str(); *tail != 0 && rest == path; ++tail) {
        const char* left = after(path, tail);
        if (left != nullptr && (*left == 0 || *left == '/')) {
            rest = left;
        }
    }
    Text place(point_.c_str());
    place.add(rest);
    return place;
}

} // namespace probe
