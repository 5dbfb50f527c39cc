#include "probe/options.hpp"

#include "probe/system.hpp"

namespace probe {
namespace {

// A mangled fact would make the host's objects look like the sandbox's own.
bool is_fact(const char* argument, const char* prefix, int fields) {
    const char* text = after(argument, prefix);
    for (int field = 1; text != nullptr && field <= fields; ++field) {
        const char* start = text;
        take_number(text, 16);
        if (text - start != 16 || *text != (field == fields ? '\0' : ':')) {
            return false;
        }
        ++text;
    }
    return text != nullptr;
}

} // namespace

void reject_argument(const char* argument) {
    print_line(Text("bad argument: ")
                   .add(argument)
                   .add("\nusage: stackrig-probe [--list | --facts | FACT...] [--load-modules]"
                        " [--stand-in=FD] [--bystander=PID] [--timeout=MS] [--tmp=DIR]"
                        " [--path=PATH]... [KIND | KIND:NAME]..."),
               2);
    exit_process(2);
}

void parse_options(const char* const* argv) {
    options.program = argv[0];
    options.arguments = argv[0] == nullptr ? argv : argv + 1;
    for (const char* const* next = options.arguments; *next != nullptr; ++next) {
        const char* argument = *next;
        bool valid = true;
        if (const char* digits = after(argument, "--timeout=")) {
            options.timeout_ms = static_cast<long>(take_number(digits, 10));
            valid = *digits == 0 && options.timeout_ms > 0 && options.timeout_ms <= 600'000;
        } else if (const char* directory = after(argument, "--tmp=")) {
            options.temporary_directory = directory;
            valid = *directory == '/' && Text(directory).size() <= 256;
        } else if (const char* number = after(argument, "--stand-in=")) {
            options.stand_in = static_cast<long>(take_number(number, 10));
            valid = *number == 0 && options.stand_in > 2;
        } else if (const char* pid = after(argument, "--bystander=")) {
            options.bystander = static_cast<long>(take_number(pid, 10));
            valid = *pid == 0 && options.bystander > 0;
        } else if (equal(argument, "--load-modules")) {
            options.load_modules = true;
        } else if (*argument == '-') {
            valid = equal(argument, "--list") || equal(argument, "--facts") ||
                    equal(argument, "--exit") || after(argument, "--path=/") != nullptr ||
                    is_fact(argument, "--kernel=", 4) || is_fact(argument, "--object=", 2);
        }
        if (!valid) {
            reject_argument(argument);
        }
    }
}

bool has_flag(const char* flag) {
    return Values(flag).next() != nullptr;
}

const char* Values::next() {
    while (*rest_ != nullptr) {
        if (const char* value = after(*rest_++, prefix_)) {
            return value;
        }
    }
    return nullptr;
}

} // namespace probe
