// Strings and digests without a C library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace probe {

// Returns what follows `prefix`, or null if the text does not start with it.
const char* after(const char* text, const char* prefix);
bool equal(const char* left, const char* right);
bool contains(const char* text, const char* part);
// Reads digits and moves past them.
std::uint64_t take_number(const char*& text, unsigned base);

// A string of bounded length. What does not fit is dropped.
class Text {
public:
    Text() { bytes_[0] = 0; }
    explicit Text(const char* text) : Text() { add(text); }
    Text& add(char letter);
    Text& add(const char* text);
    Text& add_decimal(std::uint64_t number);
    Text& add_hex(std::uint64_t number);
    void clear() { bytes_[size_ = 0] = 0; }
    const char* c_str() const { return bytes_.data(); }
    std::size_t size() const { return size_; }

private:
    std::size_t size_ = 0;
    std::array<char, 4096> bytes_;
};

// Walks a list whose words are parted by spaces.
class Words {
public:
    explicit Words(const char* list) : rest_(list) {}
    const char* next();

private:
    const char* rest_;
    Text word_;
};

// FNV-1a. It tells values apart, but a guessable value can be found from it, so store none.
class Digest {
public:
    Digest& add(char byte);
    Digest& add(const char* text);
    Digest& add_number(std::uint64_t number);
    std::uint64_t value() const { return state_; }

private:
    std::uint64_t state_ = 0xcbf29ce484222325;
};

} // namespace probe
