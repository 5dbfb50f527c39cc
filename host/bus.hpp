#pragma once

#include "host/text.hpp"

#include <cstdint>
#include <memory>
#include <variant>

struct sd_bus;
struct sd_bus_message;

namespace stackrig {

/// The typed values of a unit's properties, named for their D-Bus signatures.
namespace property {
struct Descriptor {
    int fd;
};
struct FlaggedText {
    bool flag;
    std::string text;
};
struct FlaggedList {
    bool flag;
    Strings list;
};
struct RequiredFile {
    std::string path;
};
/// A directory, with the mounts below it, at its own path.
struct BindMount {
    std::string path;
};
/// A command whose `$` stays text.
struct Exec {
    std::string program;
    Strings words;
};
using Value = std::variant<bool, std::int32_t, std::uint64_t, std::string, Strings, Descriptor,
                           RequiredFile, BindMount, FlaggedText, FlaggedList, Exec>;
} // namespace property

struct Property {
    std::string name;
    property::Value value;
};

/// One D-Bus message, to build or to read. Every method throws Error if it fails.
class Message {
public:
    explicit Message(sd_bus_message* owned);

    [[nodiscard]] sd_bus_message* get() const { return message_.get(); }

    Message& add(const std::string& text);
    Message& add(const Strings& list);
    Message& add(const std::vector<Property>& properties);

    /// Reads a string or an object path.
    std::string read_text();
    /// Reads the next value, and gives each string, number and flag in it as text. A flag is "yes"
    /// or "no", and a byte is two hexadecimal digits.
    Strings read_values();

private:
    void add_value(const property::Value& value);

    std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)> message_;
};

/// Throws Error if `result`, from an sd-bus call, is negative.
int check_bus(int result, const std::string& what = "talk to systemd");

} // namespace stackrig
