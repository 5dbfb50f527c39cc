#include "matrices/request.hpp"

#include "policies/document.hpp"
#include "policies/shipped.hpp"
#include "runners/placement.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Node read_matrix(const Source& source) {
    Node root = parse_toml(source.text, source.file);
    root.require_format(1);
    root.allow_keys({"format", "summary", "engines", "policies", "layers", "runners", "routes",
                     "workload", "expect-output"});
    return root;
}

} // namespace

void apply_matrix(Request& request, const std::string& matrix) {
    const Source source = find_source("matrices", "matrix", matrix);
    const Node root = read_matrix(source);
    const auto read = [&](const char* key, const auto& convert) {
        Strings values;
        if (const Node* node = root.find(key)) {
            for (const Node& item : node->list()) {
                values.push_back(convert(item));
            }
        }
        return values;
    };
    const auto among = [](const char* kind, const Strings& names) {
        return [=](const Node& item) { return names[item.choice(kind, names)]; };
    };
    const auto shipped_or_file = [&](const char* kind, const char* folder) {
        return [&, kind, folder](const Node& item) -> std::string {
            if (names_a_file(item.text())) {
                return source.file.parent_path() / item.text();
            }
            return among(kind, shipped_names(folder))(item);
        };
    };
    const auto fill = [](auto& field, const auto& value) { field = field.empty() ? value : field; };

    const Strings engines = read("engines", shipped_or_file("engine", "engines"));
    if (request.units.empty() && request.command.empty()) {
        fill(request.engines, engines);
        if (request.engines.empty()) {
            root.fail(R"(the matrix names no engine; add a line such as engines = ["FILE.toml"])");
        }
    }
    fill(request.policies, read("policies", shipped_or_file("policy", "policies")));
    fill(request.policies, Strings{"default"});
    fill(request.layers, read("layers", among("layer", layer_names)));
    fill(request.runners, read("runners", among("runner", runner_names)));
    fill(request.routes, read("routes", [](const Node& item) { return item.text(); }));
    fill(request.workload, root.text_or("workload"));
    fill(request.expect_output, root.text_or("expect-output"));
}

std::string matrix_summary(const std::string& matrix) {
    return read_matrix(find_source("matrices", "matrix", matrix)).text_or("summary");
}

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
    if (request.cause_time != Request{}.cause_time) {
        add("cause-time", {fmt::format("{}", request.cause_time)});
    }
    if (!request.command.empty()) {
        words.emplace_back("--");
        append(words, request.command);
    }
    return words;
}

} // namespace stackrig
