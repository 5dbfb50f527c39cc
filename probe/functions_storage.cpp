// The functions of files and memory.
#include "probe/files.hpp"
#include "probe/functions.hpp"
#include "probe/scratch.hpp"

#include <linux/memfd.h>

namespace probe {
namespace {

Result create_file() {
    const Result entered = enter_scratch();
    constexpr int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    return entered.ok() ? sys(__NR_openat, AT_FDCWD, first_file, flags, 0600) : entered;
}

} // namespace

void use_files() {
    report->decisive = true;
    const Result file = require(create_file());
    std::array<char, 512> buffer{};
    need(__NR_write, file, "x", 1);
    need(__NR_lseek, file, 0, 0);
    need(__NR_read, file, &buffer, 1);
    expect(buffer[0] == 'x');
    need(__NR_pwrite64, file, "y", 1, 0);
    need(__NR_pread64, file, &buffer, 1, 0);
    need(__NR_ftruncate, file, 0);
    need(__NR_fsync, file);
    Status status{};
    need(__NR_fstat, file, &status);
    need(__NR_close, file);
    need(__NR_newfstatat, AT_FDCWD, first_file, &status, 0);
    need(arch::nr_access, first_file, may_read);
    need(arch::nr_chmod, first_file, 0700);
    need(__NR_utimensat, AT_FDCWD, first_file, nullptr, 0);
    need(arch::nr_rename, first_file, second_file);
    need(__NR_getcwd, &buffer, sizeof buffer);
    need(__NR_getdents64, need(__NR_openat, AT_FDCWD, ".", O_RDONLY | O_DIRECTORY), &buffer,
         sizeof buffer);
    need(__NR_unlinkat, AT_FDCWD, second_file, 0);
}

// Programs name these directories themselves, so no other can take the place of one.
void use_directory(const char* path) {
    require(enter_scratch(path));
    const Result file = need(__NR_openat, AT_FDCWD, first_file, O_RDWR | O_CREAT | O_EXCL, 0600);
    need(__NR_write, file, "x", 1);
}

void use_links() {
    require(create_file());
    need(arch::nr_link, first_file, second_file);
    need(arch::nr_symlink, first_file, third_file);
    char target = 0;
    need(arch::nr_readlink, third_file, &target, 1);
    expect(target == *first_file);
}

void use_locks() {
    const Result file = require(create_file());
    need(__NR_flock, file, LOCK_EX | LOCK_NB);
    need(__NR_flock, file, LOCK_UN);
    struct flock lock{};
    lock.l_type = F_WRLCK;
    need(__NR_fcntl, file, F_SETLK, &lock);
}

// System V segments are left out, because one would outlive a child that is killed.
void use_shared_memory() {
    const Result file = need(__NR_memfd_create, "stackrig-probe", MFD_CLOEXEC);
    need(__NR_ftruncate, file, page_size);
    const auto map = [&] {
        return need(__NR_mmap, 0, page_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    };
    const Result first = map();
    *first.address<volatile char>() = 'x';
    expect(*map().address<volatile char>() == 'x');
    need(__NR_munmap, first, page_size);
}

void use_executable_memory() {
    const Result page =
        need(__NR_mmap, 0, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    __builtin_memcpy(page.address<char>(), &arch::sample_code, sizeof arch::sample_code);
    need(__NR_mprotect, page, page_size, PROT_READ | PROT_EXEC);
    expect(page.address<int()>()() == arch::sample_result);
}

} // namespace probe
