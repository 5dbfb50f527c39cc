#include "matrices/request.hpp"

#include "host/error.hpp"

#include <fmt/format.h>

namespace stackrig {

Strings arguments_for(const Request& request) {
    Strings words;
    // Joined by =, a value that starts with a dash stays a value.
    const auto add = [&](std::string_view flag, const Strings& values) {
        for (const std::string& value : values) {
            if (!value.empty()) {
                words.push_back(fmt::format("--{}={}", flag, value));
            }
        }
    };
    add("engine", request.engines);
    add("unit", request.units);
    add("layer", request.layers);
    add("policy", request.policies);
    add("runner", request.runners);
    add("route", request.routes);
    add("binary", request.binaries);
    add("load", {request.load});
    add("count", {request.load.empty() ? "" : std::to_string(request.count)});
    add("process", {request.process});
    add("workload", {request.workload});
    add("expect-output", {request.expect_output});
    add("rootfs", {request.rootfs});
    add("image", {request.image});
    add("timeout", {request.timeout > 0 ? fmt::format("{}", request.timeout) : ""});
    add("jobs", {request.jobs > 1 ? std::to_string(request.jobs) : ""});
    add("repeat", {request.repeat > 1 ? std::to_string(request.repeat) : ""});
    if (request.allow_restart) {
        words.emplace_back("--allow-restart");
    }
    if (request.is_part && !request.routes.empty()) {
        words.emplace_back("--part");
    }
    if (request.fewer_restarts) {
        words.emplace_back("--fewer-restarts");
    }
    if (request.cause_time != Request{}.cause_time) {
        add("cause-time", {fmt::format("{}", request.cause_time)});
    }
    if (!request.command.empty()) {
        words.emplace_back("--");
        append(words, request.command);
    }
    return words;
}

void require_names(const char* flag, const Strings& given, const Strings& valid) {
    for (const std::string& name : given) {
        if (!has(valid, name)) {
            throw InputError(fmt::format("--{}: {}", flag, unknown_name(flag, name, valid)));
        }
    }
}

} // namespace stackrig
