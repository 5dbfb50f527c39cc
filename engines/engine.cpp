#include "engines/engine.hpp"

#include "engines/json_fields.hpp"
#include "host/error.hpp"
#include "policies/containers/readers.hpp"
#include "policies/unit_syntax.hpp"

#include <algorithm>

namespace stackrig {

std::string Engine::document() const {
    for (const Route& route : routes) {
        if (!route.document.empty()) {
            return route.document;
        }
    }
    return oci_spec.empty() ? "" : std::string(bundle_config_name);
}

bool Engine::runs_containers() const {
    return std::ranges::any_of(processes, &ProcessMatch::init);
}

bool Engine::has_launch_route() const {
    return std::ranges::any_of(routes, &Route::wraps_launch);
}

bool Engine::has_host_wide_route() const {
    return std::ranges::any_of(routes, &Route::host_wide);
}

std::vector<Step> Engine::steps() const {
    std::vector<Step> all{prepare, launch(), ready.value_or(Template{})};
    append(all, create);
    append(all, {exec.value_or(Template{}), stop.value_or(Template{}), tidy});
    std::erase_if(all, [](const Step& step) { return words_of(step).empty(); });
    return all;
}

bool Engine::uses(const std::string& placeholder) const {
    Strings words;
    for (const Step& step : steps()) {
        append(words, words_of(step));
    }
    for (const auto& [file, text] : files) {
        words.push_back(text);
    }
    for (const auto& [key, value] : values) {
        append(words, value);
    }
    return shape != Shape::command && has(placeholders_in(join(words, " ")), placeholder);
}

bool Engine::uses_rootfs() const {
    return !oci_spec.empty() || uses("rootfs") || uses("initramfs");
}

Engine command_engine(const Strings& command) {
    Engine engine;
    engine.name = fs::path(command.at(0)).filename();
    engine.shape = Engine::Shape::command;
    engine.needs = {{.kind = Need::Kind::program, .what = {command[0]}, .fix = "give its path"}};
    engine.run = command;
    engine.arguments = {"--"};
    append(engine.arguments, command);
    engine.routes = {launch_route()};
    return engine;
}

Engine service_engine(const std::string& unit, const std::string& process) {
    Engine engine;
    engine.name = unit;
    engine.shape = Engine::Shape::service;
    engine.unit = unit.ends_with(".service") ? unit : unit + ".service";
    if (!is_unit_name(engine.unit)) {
        throw InputError("--unit '" + unit +
                         "' is no service's name; write one as in nginx.service");
    }
    engine.needs = {{.kind = Need::Kind::service, .what = {engine.unit}, .fix = "install it"}};
    engine.arguments = {"--unit=" + unit};
    if (!process.empty()) {
        engine.processes = {{.name = process}};
    }
    engine.routes = {unit_route(engine.unit)};
    return engine;
}

bool is_unit_name(std::string_view name) {
    const auto plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               contains(":_.@-\\", std::string(1, static_cast<char>(letter)));
    };
    return !section_of_unit(name).empty() && !name.starts_with('.') &&
           std::ranges::all_of(name, plain);
}

bool is_flag(const std::string& word, const std::string& flag) {
    return word == flag || word.starts_with(flag + "=");
}

void add_engine_arguments(Engine& engine, const Strings& words) {
    for (const std::string& word : words) {
        if (!engine.document().empty() && !word.starts_with('-') && contains(word, "=")) {
            const auto known = check_config_keys(split(word.substr(0, word.find('=')), "."));
            if (!engine.oci_spec.empty() && !known) {
                throw InputError("--engine-arg " + word + ": " + known.error());
            }
            engine.extra_fields.push_back(field_from_argument(word));
            continue;
        }
        if (!engine.uses("engine-args") && !engine.uses("options")) {
            throw InputError(
                "--engine-arg " + word + ": " + engine.name + " has no place for it; " +
                (engine.document().empty()
                     ? "add {options} to its 'run' or 'start' command"
                     : "give a field of its " + engine.document() + ", as KEY.KEY=VALUE"));
        }
        engine.extra_words.push_back(word);
        for (const std::string& usual : engine.replaceable) {
            if (is_flag(word, usual.substr(0, usual.find('=')))) {
                std::erase(engine.run, usual);
                std::erase(engine.start, usual);
            }
        }
    }
}

} // namespace stackrig
