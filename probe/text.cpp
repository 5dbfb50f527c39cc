#include "probe/text.hpp"

namespace probe {

const char* after(const char* text, const char* prefix) {
    while (*prefix != 0) {
        if (*text++ != *prefix++) {
            return nullptr;
        }
    }
    return text;
}

bool equal(const char* left, const char* right) {
    const char* rest = after(left, right);
    return rest != nullptr && *rest == 0;
}

bool contains(const char* text, const char* part) {
    for (; *text != 0; ++text) {
        if (after(text, part) != nullptr) {
            return true;
        }
    }
    return false;
}

std::uint64_t take_number(const char*& text, unsigned base) {
    for (std::uint64_t number = 0;; ++text) {
        const bool decimal = *text >= '0' && *text <= '9';
        if (!decimal && (base != 16 || *text < 'a' || *text > 'f')) {
            return number;
        }
        number = number * base + (decimal ? *text - '0' : *text - 'a' + 10);
    }
}

Text& Text::add(char letter) {
    if (size_ + 1 < bytes_.size()) {
        bytes_[size_++] = letter;
        bytes_[size_] = 0;
    }
    return *this;
}

Text& Text::add(const char* text) {
    while (*text != 0) {
        add(*text++);
    }
    return *this;
}

Text& Text::add_decimal(std::uint64_t number) {
    if (number >= 10) {
        add_decimal(number / 10);
    }
    return add(static_cast<char>('0' + number % 10));
}

Text& Text::add_hex(std::uint64_t number) {
    for (int shift = 60; shift >= 0; shift -= 4) {
        add("0123456789abcdef"[(number >> shift) & 15]);
    }
    return *this;
}

const char* Words::next() {
    word_.clear();
    while (*rest_ == ' ') {
        ++rest_;
    }
    while (*rest_ != 0 && *rest_ != ' ') {
        word_.add(*rest_++);
    }
    return word_.size() == 0 ? nullptr : word_.c_str();
}

Digest& Digest::add(char byte) {
    state_ = (state_ ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    return *this;
}

Digest& Digest::add(const char* text) {
    while (*text != 0) {
        add(*text++);
    }
    return *this;
}

Digest& Digest::add_number(std::uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) {
        add(static_cast<char>(number >> shift));
    }
    return *this;
}

} // namespace probe
