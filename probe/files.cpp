#include "probe/files.hpp"

#include "probe/options.hpp"

namespace probe {
namespace {

// The kernel answers ENOENT to an empty path, so anything else comes from a filter.
void expect_no_entry(Result result) {
    if (result.error() != ENOENT) {
        finish(Answer::unknown, Cause::plumbing, result.error());
    }
}

Result enter_scratch_under(const char* parent) {
    Result made{-EEXIST};
    for (int serial = 0; made.error() == EEXIST && serial < 1000; ++serial) {
        Text path(parent);
        path.add("/.stackrig-probe-").add_decimal(serial);
        made = sys(arch::nr_mkdir, path.c_str(), 0700);
        if (made.ok()) {
            __builtin_memcpy(report->scratch.data(), path.c_str(), path.size() + 1);
            return sys(__NR_chdir, path.c_str());
        }
    }
    return made;
}

} // namespace

Result open_to_read(const char* path) {
    return sys(__NR_openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

Result read_status(const char* path, Status& status) {
    return sys(__NR_newfstatat, AT_FDCWD, path, &status, 0);
}

Outcome try_open(const char* path, int flags, Result* descriptor) {
    expect_no_entry(open_to_read(""));
    const Result file = attempt(__NR_openat, AT_FDCWD, path, flags | O_NONBLOCK | O_NOCTTY, 0600);
    if (descriptor != nullptr) {
        *descriptor = file;
    }
    return judge(file);
}

Outcome try_status(const char* path, Status& status) {
    expect_no_entry(read_status("", status));
    return judge(read_status(path, status));
}

Outcome try_access(const char* path, int mode) {
    if (sys(__NR_faccessat2, AT_FDCWD, "", mode, AT_EACCESS).error() == ENOENT) {
        return judge(sys(__NR_faccessat2, AT_FDCWD, path, mode, AT_EACCESS));
    }
    // The older call ignores the capabilities of users other than root, so its no proves nothing.
    prepare(sys(__NR_faccessat, AT_FDCWD, path, mode));
    return {.answer = Answer::open};
}

const Text* Lines::next() {
    line_.clear();
    while (last_read_.ok()) {
        if (position_ == size_) {
            last_read_ = sys(__NR_read, file_, buffer_.data(), buffer_.size());
            position_ = size_ = 0;
            if (last_read_.value <= 0) {
                break;
            }
            size_ = last_read_.value;
        }
        const char letter = buffer_[position_++];
        if (letter == '\n') {
            return &line_;
        }
        line_.add(letter);
    }
    return line_.size() == 0 ? nullptr : &line_;
}

Directory::Directory(const char* path)
    : directory_(path), file_(open_to_read(path)), last_read_{file_.ok() ? 0 : file_.value} {}

const char* Directory::next() {
    constexpr int length_offset = 16, name_offset = 19;
    while (last_read_.ok()) {
        if (position_ == last_read_.value) {
            last_read_ = sys(__NR_getdents64, file_, buffer_.data(), buffer_.size());
            position_ = 0;
            if (last_read_.value <= 0) {
                break;
            }
        }
        std::uint16_t length = 0;
        __builtin_memcpy(&length, &buffer_[position_ + length_offset], sizeof length);
        name_ = &buffer_[position_ + name_offset];
        position_ += length;
        if (*name_ != '.') {
            path_.clear();
            return path_.add(directory_).add('/').add(name_).c_str();
        }
    }
    return nullptr;
}

Outcome Directory::completeness() const {
    if (last_read_.ok() || file_.error() == ENOENT) {
        return {.error = file_.error()};
    }
    return {Answer::unknown, Cause::plumbing, last_read_.error()};
}

Result enter_scratch(const char* only_parent) {
    // Nothing is made under a filter that would keep it from being removed.
    for (const Word call : {arch::nr_unlink, arch::nr_rmdir}) {
        if (const Result removed = sys(call, ""); removed.error() != ENOENT) {
            return removed;
        }
    }
    if (only_parent != nullptr) {
        return enter_scratch_under(only_parent);
    }
    if (options.temporary_directory != nullptr) {
        return enter_scratch_under(options.temporary_directory);
    }
    Result failure{-ENOENT};
    for (const char* parent : {"/tmp", "/var/tmp", "/dev/shm"}) {
        const Result entered = enter_scratch_under(parent);
        if (entered.ok() || report->scratch[0] != 0) {
            return entered;
        }
        failure = entered.error() == ENOENT ? failure : entered;
    }
    return failure;
}

void remove_scratch(const char* directory) {
    for (const char* name : {first_file, second_file, third_file}) {
        sys(arch::nr_unlink, Text(directory).add('/').add(name).c_str());
    }
    sys(arch::nr_rmdir, directory);
}

} // namespace probe
