#include "probe/scratch.hpp"

#include "probe/options.hpp"

namespace probe {
namespace {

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
