#include "matrices/request.hpp"

#include "host/error.hpp"

#include <fmt/format.h>

namespace stackrig {

void require_names(const char* flag, const Strings& given, const Strings& valid) {
    for (const std::string& name : given) {
        if (!has(valid, name)) {
            throw InputError(fmt::format("--{}: {}", flag, unknown_name(flag, name, valid)));
        }
    }
}

} // namespace stackrig
