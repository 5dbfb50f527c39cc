#include "results/json.hpp"

#include "host/error.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using Json = nlohmann::ordered_json;

constexpr int results_format = 1;

/// Calls `field(key, member)` for each member of a record, so that one list serves both ways.
#define STACKRIG_FIELD(name) field(#name, record.name);
#define STACKRIG_RECORD(Type, ...)                                                                 \
    template <typename Record, typename Field>                                                     \
        requires std::same_as<std::remove_const_t<Record>, Type>                                   \
    void fields(Record& record, Field field) {                                                     \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(STACKRIG_FIELD, __VA_ARGS__))                     \
    }

STACKRIG_RECORD(Coverage, covered, total)
STACKRIG_RECORD(ThreadGroup, count, names, posture)
STACKRIG_RECORD(ProcessRecord, pid, command, threads)
STACKRIG_RECORD(LaunchRecord, purpose, relaunch, runner, commands, passed, ending, output, errors,
                milliseconds, processes, helpers)
STACKRIG_RECORD(Control, result, call, without, with)
STACKRIG_RECORD(Cause, summary, needs, proven, layers, cut_short)
STACKRIG_RECORD(Trial, runner, route, policy, policy_files, rung, outcome, detail, threads, notes,
                control, cause, launches)
STACKRIG_RECORD(Cell, engine, layer, applied, threads, effort, label, evidence, engine_only, host,
                reason, posture, inherited, notes, untried_routes, untried_policies, trials)
STACKRIG_RECORD(EngineRecord, name, arguments, version, programs, baselines)
STACKRIG_RECORD(PolicyRecord, layer, name, text, source)
STACKRIG_RECORD(HostRecord, name, os, kernel, lsm, cgroups, systemd, lab, stackrig, command,
                arguments, workload, started, milliseconds, engines, policies, warnings)
STACKRIG_RECORD(Claim, engine, layer, label, source, route, policy_file, version, definition)
STACKRIG_RECORD(Regression, engine, layer, text)
STACKRIG_RECORD(Results, hosts, cells, claims, regressions)

template <typename Value>
concept Optional = requires(Value value) { value.has_value(); };
template <typename Value>
concept Plain = std::is_arithmetic_v<Value> || std::same_as<Value, std::string> ||
                requires { typename Value::mapped_type; };
template <typename Value>
concept List = requires(Value value) { value.emplace_back(); };

template <typename Value>
Json written(const Value& value) {
    if constexpr (Plain<Value>) {
        return value;
    } else if constexpr (std::is_enum_v<Value>) {
        return word_for(value);
    } else if constexpr (Optional<Value>) {
        return value ? written(*value) : Json();
    } else if constexpr (List<Value>) {
        Json list = Json::array();
        for (const auto& item : value) {
            list.push_back(written(item));
        }
        return list;
    } else {
        Json object;
        fields(value, [&](const char* key, const auto& member) { object[key] = written(member); });
        return object;
    }
}

template <typename Value>
void read(const Json& json, Value& value, const std::string& path) {
    const auto require = [&](bool holds, const char* kind) {
        if (!holds) {
            throw InputError(fmt::format("{} must be {}", path, kind));
        }
    };
    if constexpr (Plain<Value>) {
        const Json model = Value{};
        require(model.is_number() ? json.is_number_integer() : json.type() == model.type(),
                model.type_name());
        json.get_to(value);
    } else if constexpr (std::is_enum_v<Value>) {
        require(json.is_string(), "a string");
        const Strings& words = words_for<Value>();
        const auto found = std::ranges::find(words, json.get<std::string>());
        if (found == words.end()) {
            throw InputError(path + ": " + unknown_name("value", json.get<std::string>(), words));
        }
        value = static_cast<Value>(found - words.begin());
    } else if constexpr (Optional<Value>) {
        if (!json.is_null()) {
            read(json, value.emplace(), path);
        }
    } else if constexpr (List<Value>) {
        require(json.is_array(), "a list");
        for (const Json& item : json) {
            const std::string place = fmt::format("{}[{}]", path, value.size());
            read(item, value.emplace_back(), place);
        }
    } else {
        require(json.is_object(), "an object");
        // A key that is missing keeps its default, and one that is unknown is a later release's.
        fields(value, [&](const char* key, auto& member) {
            if (json.contains(key)) {
                read(json[key], member, path + "." + key);
            }
        });
    }
}

} // namespace

std::string to_json_text(const Results& results) {
    Json json{{"format", results_format}};
    json.update(written(results));
    return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Results parse_results(std::string_view text, const std::string& file) {
    const auto refuse = [&](std::ptrdiff_t line, std::string_view why) {
        return InputError(fmt::format("{}:{}: {}; name a file that `stackrig run --json` wrote",
                                      file, line, why));
    };
    try {
        constexpr int deepest = 64;
        const Json json = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
            return depth < deepest ? true : throw InputError("it nests too deeply");
        });
        if (!json.is_object() || !json.contains("cells") || !json.contains("format")) {
            throw InputError("it holds no results");
        }
        if (json["format"] != results_format) {
            throw InputError(fmt::format("this stackrig reads format {} alone", results_format));
        }
        Results results;
        read(json, results, "");
        return results;
    } catch (const Json::parse_error& error) {
        throw refuse(1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'),
                     "it is not JSON");
    } catch (const std::exception& error) {
        throw refuse(1, error.what());
    }
}

} // namespace stackrig
