// The command line.
#pragma once

#include "probe/protocol.hpp"

namespace probe {

struct Options {
    const char* program = nullptr;
    const char* const* arguments = nullptr; // Ends with a null.
    const char* temporary_directory = nullptr;
    bool load_modules = false;
    long timeout_ms = 2000;
    long bystander = 1; // The PID of another user's process on the host.
    long stand_in = -1; // The descriptor of its plan.
};

inline constinit Options options;

// Exits with status 2 on an argument that it does not know.
void parse_options(const char* const* argv);
[[noreturn]] void reject_argument(const char* argument);
bool has_flag(const char* flag);

// Walks the values of a flag that may be repeated. The prefix includes the equals sign.
class Values {
public:
    explicit Values(const char* prefix) : prefix_(prefix), rest_(options.arguments) {}
    const char* next();

private:
    const char* prefix_;
    const char* const* rest_;
};

} // namespace probe
