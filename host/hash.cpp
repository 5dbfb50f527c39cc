#include "host/hash.hpp"

#include <array>
#include <sha2.h>

namespace stackrig {

std::string sha256(std::string_view data) {
    std::array<char, SHA256_DIGEST_STRING_LENGTH> digest{};
    return SHA256Data(reinterpret_cast<const std::uint8_t*>(data.data()), data.size(),
                      digest.data());
}

std::string sha256_of_file(const fs::path& path) {
    std::array<char, SHA256_DIGEST_STRING_LENGTH> digest{};
    return SHA256File(path.c_str(), digest.data()) == nullptr ? "" : digest.data();
}

} // namespace stackrig
