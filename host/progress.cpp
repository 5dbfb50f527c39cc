#include "host/progress.hpp"

#include "host/files.hpp"
#include "host/text.hpp"
#include "host/wait.hpp"

#include <unistd.h>

namespace stackrig {

void progress(std::string_view text) {
    constexpr std::size_t widest = 78;
    static Clock::time_point last = Clock::now();
    if (isatty(STDERR_FILENO) != 0) {
        write_all(STDERR_FILENO, "\r\033[K" + printable(text.substr(0, widest)));
    } else if (since(last) >= Seconds{5}) {
        last = Clock::now();
        announce(text);
    }
}

void announce(std::string_view text) {
    clear_progress();
    write_all(STDERR_FILENO, printable(text) + "\n");
}

void clear_progress() {
    if (isatty(STDERR_FILENO) != 0) {
        write_all(STDERR_FILENO, "\r\033[K");
    }
}

} // namespace stackrig
