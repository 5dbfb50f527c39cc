#include "host/gzip.hpp"

#include "host/error.hpp"

#include <array>
#include <fcntl.h>
#include <memory>
#include <zlib.h>

namespace stackrig {
namespace {

using GzipFile = std::unique_ptr<gzFile_s, decltype(&gzclose)>;

GzipFile open_gzip(const fs::path& path) {
    return {gzopen(path.c_str(), "rbe"), gzclose};
}

} // namespace

std::string read_unpacked(const fs::path& path) {
    constexpr std::size_t largest = 64U << 20U;
    const auto unreadable = [&](int cause) {
        return InputError(path.string() + ": " + errno_text(cause) +
                          "; name a readable file of at most 64 MiB, once unpacked");
    };
    const GzipFile file = open_gzip(path);
    if (!file) {
        throw unreadable(errno);
    }
    std::string text;
    std::array<char, 8192> buffer{};
    for (int count = 0; (count = gzread(file.get(), buffer.data(), buffer.size())) > 0;) {
        text.append(buffer.data(), count);
        if (text.size() > largest) {
            throw unreadable(EFBIG);
        }
    }
    const int cause = errno;
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_OK) {
        // zlib misses a cut that falls just as its buffer fills, until it is asked to read on.
        gzclearerr(file.get());
        gzread(file.get(), buffer.data(), 1);
        gzerror(file.get(), &status);
    }
    if (status == Z_ERRNO) {
        throw unreadable(cause);
    }
    if (status != Z_OK) {
        throw InputError(path.string() + ": its gzip data is " +
                         (status == Z_BUF_ERROR ? "truncated" : "corrupt") +
                         "; copy or compress the file again");
    }
    return text;
}

bool is_gzip(const fs::path& path) {
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored)) {
        return false;
    }
    const GzipFile file = open_gzip(path);
    return file && gzdirect(file.get()) == 0;
}

std::string gzipped(std::string_view text) {
    const Fd packed = memory_file();
    GzipFile file(gzdopen(fcntl(packed.get(), F_DUPFD_CLOEXEC, 0), "wb"), gzclose);
    if (!file || gzfwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
        gzclose(file.release()) != Z_OK) {
        throw_errno("compress a file");
    }
    return read_from_start(packed);
}

} // namespace stackrig
