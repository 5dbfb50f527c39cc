// Preloaded into the rig, this kills it at its Nth durable step, where N is $CRASH_AT_STEP. Every
// such step ends by syncing a folder, so the rig needs no hook of its own.
#include <csignal>
#include <cstdlib>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int fsync(int fd) {
    static long steps = 0;
    const auto result = static_cast<int>(syscall(SYS_fsync, fd));
    const char* wanted = std::getenv("CRASH_AT_STEP");
    struct stat info{};
    if (wanted != nullptr && fstat(fd, &info) == 0 && S_ISDIR(info.st_mode) &&
        ++steps == std::strtol(wanted, nullptr, 10)) {
        std::raise(SIGKILL);
    }
    return result;
}
