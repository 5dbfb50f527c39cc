#include "host/bus.hpp"

#include "host/error.hpp"
#include "host/text.hpp"

#include <fmt/format.h>
#include <sys/mount.h>
#include <systemd/sd-bus.h>

namespace stackrig {

int check_bus(int result, const std::string& what) {
    if (result < 0) {
        throw_errno(what, -result);
    }
    return result;
}

Message::Message(sd_bus_message* owned) : message_(owned, sd_bus_message_unref) {}

Message& Message::add(const std::string& text) {
    check_bus(sd_bus_message_append(get(), "s", text.c_str()),
              "give systemd '" + printable(text) + "', which must be UTF-8");
    return *this;
}

Message& Message::add(const Strings& list) {
    check_bus(sd_bus_message_open_container(get(), 'a', "s"));
    for (const std::string& text : list) {
        add(text);
    }
    check_bus(sd_bus_message_close_container(get()));
    return *this;
}

Message& Message::add(const std::vector<Property>& properties) {
    check_bus(sd_bus_message_open_container(get(), 'a', "(sv)"));
    for (const Property& each : properties) {
        check_bus(sd_bus_message_open_container(get(), 'r', "sv"));
        add(each.name).add_value(each.value);
        check_bus(sd_bus_message_close_container(get()));
    }
    check_bus(sd_bus_message_close_container(get()));
    return *this;
}

void Message::add_value(const property::Value& value) {
    int depth = 0;
    const auto open = [&](char type, const char* contents) {
        check_bus(sd_bus_message_open_container(get(), type, contents));
        ++depth;
    };
    const auto whole = [&](const char* signature, auto... fields) {
        check_bus(sd_bus_message_append(get(), "v", signature, fields...));
    };
    std::visit(
        Overloaded{
            [&](bool flag) { whole("b", int{flag}); },
            [&](std::int32_t number) { whole("i", number); },
            [&](std::uint64_t number) { whole("t", number); },
            [&](const std::string& text) { whole("s", text.c_str()); },
            [&](const property::Descriptor& file) { whole("h", file.fd); },
            [&](const property::RequiredFile& file) { whole("a(sb)", 1, file.path.c_str(), 0); },
            [&](const property::BindMount& mount) {
                whole("a(ssbt)", 1, mount.path.c_str(), mount.path.c_str(), 0,
                      std::uint64_t{MS_REC});
            },
            [&](const property::FlaggedText& pair) {
                whole("(bs)", int{pair.flag}, pair.text.c_str());
            },
            [&](const Strings& list) {
                open('v', "as");
                add(list);
            },
            [&](const property::FlaggedList& pair) {
                open('v', "(bas)");
                open('r', "bas");
                check_bus(sd_bus_message_append(get(), "b", int{pair.flag}));
                add(pair.list);
            },
            [&](const property::Exec& command) {
                open('v', "a(sasas)");
                open('a', "(sasas)");
                open('r', "sasas");
                add(command.program).add(command.words).add(Strings{"no-env-expand"});
            },
        },
        value);
    for (; depth > 0; --depth) {
        check_bus(sd_bus_message_close_container(get()));
    }
}

std::string Message::read_text() {
    char type = 0;
    const char* text = "";
    check_bus(sd_bus_message_peek_type(get(), &type, nullptr));
    check_bus(sd_bus_message_read_basic(get(), type, static_cast<void*>(&text)));
    return text;
}

Strings Message::read_values() {
    char type = 0;
    const char* contents = nullptr;
    check_bus(sd_bus_message_peek_type(get(), &type, &contents));
    const auto read = [&](auto value) {
        check_bus(sd_bus_message_read_basic(get(), type, &value));
        return value;
    };
    switch (type) {
    case 's':
    case 'o':
    case 'g':
        return {read_text()};
    case 'b':
        return {read(int{}) != 0 ? "yes" : "no"};
    case 'y':
        return {fmt::format("{:02x}", read(std::uint8_t{}))};
    case 'q':
        return {std::to_string(read(std::uint16_t{}))};
    case 'i':
        return {std::to_string(read(std::int32_t{}))};
    case 'u':
        return {std::to_string(read(std::uint32_t{}))};
    case 't':
        return {std::to_string(read(std::uint64_t{}))};
    default:
        break;
    }
    Strings values;
    if (contents == nullptr) {
        // No property that the rig reads has another basic type.
        check_bus(sd_bus_message_skip(get(), nullptr));
        return values;
    }
    check_bus(sd_bus_message_enter_container(get(), type, contents));
    while (check_bus(sd_bus_message_at_end(get(), 0)) == 0) {
        append(values, read_values());
    }
    check_bus(sd_bus_message_exit_container(get()));
    return values;
}

} // namespace stackrig
