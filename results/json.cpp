#include "results/json.hpp"

#include "host/error.hpp"
#include "host/hash.hpp"
#include "results/exposure_rows.hpp"
#include "results/migration.hpp"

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
STACKRIG_RECORD(IdRange, inside, outside, count)
STACKRIG_RECORD(RefusedCalls, always, by_argument, arguments, only_allowed)
STACKRIG_RECORD(Posture::Seccomp, mode, filters, refused)
STACKRIG_RECORD(Posture::AppArmor, label, profiles, mode)
STACKRIG_RECORD(Posture::SELinux, context, type, confines)
STACKRIG_RECORD(Posture::UserNs, depth, map, gid_map)
STACKRIG_RECORD(Posture::Capabilities, inheritable, permitted, effective, bounding, ambient)
STACKRIG_RECORD(Posture::Ids, uids, gids, groups)
STACKRIG_RECORD(Posture::Isolation, namespaces, root_directory)
STACKRIG_RECORD(MountGuards, masked, read_only, writable, elsewhere)
STACKRIG_RECORD(Posture, unread, seccomp, apparmor, selinux, user_ns, capabilities, no_new_privs,
                pids_max, ids, own, mounts, has_guest)
STACKRIG_RECORD(ThreadKind, role, program, name, posture, worker)
STACKRIG_RECORD(Difference, aspect, direction, values, programs)
STACKRIG_RECORD(Finding, kind, layer, values)
STACKRIG_RECORD(SparedPolicy, route, policy)
STACKRIG_RECORD(ThreadGroup, count, names, posture, carries)
STACKRIG_RECORD(ProcessRecord, pid, command, threads)
STACKRIG_RECORD(LaunchRecord, purpose, relaunch, runner, commands, passed, ending, output, errors,
                milliseconds, processes, helpers)
STACKRIG_RECORD(Control, result, call, without, with)
STACKRIG_RECORD(Cause, summary, needs, proven, layers, cut_short)
STACKRIG_RECORD(SettingResult, key, outcome, proof, detail)
STACKRIG_RECORD(PolicyLine, place, key, text)
STACKRIG_RECORD(Trial, runner, route, policy, policy_files, places, rung, outcome, detail, threads,
                proof, findings, notes, losses, losses_allowed, postures, settings, to_deploy,
                control, cause, launches)
STACKRIG_RECORD(Cell, engine, layer, applied, threads, effort, label, evidence, engine_only, host,
                reason, posture, inherited, findings, notes, untried_routes, untried_policies,
                spared_policies, trials)
STACKRIG_RECORD(StackedPolicy, layer, policy, route)
STACKRIG_RECORD(StackRecord, layers, left_out, postures, milliseconds_without, milliseconds_with)
STACKRIG_RECORD(RunningRecord, engine, pid, instance, privileged_mounts, read_only_mounts,
                writable_mounts, device_rules)
STACKRIG_RECORD(EngineRecord, name, arguments, version, programs, baselines, postures, inherited,
                probe_gaps, stack, running)
STACKRIG_RECORD(PolicyRecord, layer, name, text, source)
STACKRIG_RECORD(HostRecord, name, os, kernel, lsm, cgroups, systemd, lab, stackrig, command, strict,
                arguments, workload, started, milliseconds, engines, policies, warnings)
STACKRIG_RECORD(Inference, engine, layer, label, source, route, policy_file, version, definition)
STACKRIG_RECORD(ExposureRow, engine, from, kind, probe, before, after, by, host, before_errno,
                after_errno, before_cause, after_cause)
STACKRIG_RECORD(Regression, engine, layer, text)
STACKRIG_RECORD(ClaimedTotals, engine, primitives, leaks)
STACKRIG_RECORD(Expectation, started, other_changes, uncompared, gone)
STACKRIG_RECORD(Results, hosts, cells, claims, regressions, claimed_totals, expectation)

template <typename Value>
concept Optional = requires(Value value) { value.has_value(); };
template <typename Value>
concept Plain = std::is_arithmetic_v<Value> || std::same_as<Value, std::string> ||
                requires { typename Value::mapped_type; };
template <typename Value>
concept List = requires(Value value) { value.insert(value.end(), *value.begin()); };

/// Thousands of threads carry a few postures, and a filter refuses hundreds of calls. So each of
/// these stands once, in a table at the top level, and goes by a hash of its content elsewhere.
template <typename Value>
constexpr const char* table_of = std::same_as<Value, Posture> ? "postures" : "refused_calls";

class Writer {
public:
    template <typename Value>
    Json written(const Value& value) {
        if constexpr (Plain<Value>) {
            return value;
        } else if constexpr (std::is_enum_v<Value>) {
            return word_for(value);
        } else if constexpr (std::same_as<Value, CellLayer>) {
            return value.name();
        } else if constexpr (std::same_as<Value, Posture>) {
            return stored(value);
        } else if constexpr (std::same_as<Value, Interned<RefusedCalls>>) {
            const auto [entry, fresh] = keys_.try_emplace(value.value.get());
            return fresh && value ? entry->second = stored(*value.value) : entry->second;
        } else if constexpr (Optional<Value>) {
            return value ? written(*value) : Json();
        } else if constexpr (List<Value>) {
            Json list = Json::array();
            for (const auto& item : value) {
                list.push_back(written(item));
            }
            return list;
        } else {
            return object_for(value);
        }
    }

    [[nodiscard]] const Json& tables() const { return tables_; }

private:
    template <typename Value>
    Json object_for(const Value& value) {
        Json object;
        fields(value, [&](const char* key, const auto& member) { object[key] = written(member); });
        return object;
    }

    template <typename Value>
    Json stored(const Value& value) {
        Json object = object_for(value);
        std::string key =
            sha256(object.dump(-1, ' ', false, Json::error_handler_t::replace)).substr(0, 16);
        tables_[table_of<Value>][key] = std::move(object);
        return key;
    }

    Json tables_{{table_of<Posture>, Json::object()}, {table_of<RefusedCalls>, Json::object()}};
    std::map<const RefusedCalls*, Json> keys_;
};

void require_kind(bool holds, const std::string& path, const char* kind) {
    if (!holds) {
        throw InputError(fmt::format("{} must be {}", path, kind));
    }
}

template <typename Enum>
Enum value_named(const std::string& word, const std::string& path) {
    const Strings& words = words_for<Enum>();
    const auto found = std::ranges::find(words, word);
    if (found == words.end()) {
        throw InputError(path + ": " + unknown_name("value", word, words));
    }
    return static_cast<Enum>(found - words.begin());
}

class Reader {
public:
    explicit Reader(const Json& root) : root_(root) {}

    template <typename Value>
    void read(const Json& json, Value& value, const std::string& path) {
        if constexpr (Plain<Value>) {
            const Json model = Value{};
            require_kind(model.is_number() ? json.is_number_integer() : json.type() == model.type(),
                         path, model.type_name());
            json.get_to(value);
        } else if constexpr (std::is_enum_v<Value> || std::same_as<Value, CellLayer>) {
            require_kind(json.is_string(), path, "a string");
            read_word(json.get<std::string>(), value, path);
        } else if constexpr (std::same_as<Value, Posture>) {
            value = *stored(json, postures_, path);
        } else if constexpr (std::same_as<Value, Interned<RefusedCalls>>) {
            value.value = json.is_null() ? nullptr : stored(json, refused_, path);
        } else if constexpr (Optional<Value>) {
            if (!json.is_null()) {
                read(json, value.emplace(typename Value::value_type()), path);
            }
        } else if constexpr (List<Value>) {
            require_kind(json.is_array(), path, "a list");
            for (const Json& item : json) {
                typename Value::value_type each{};
                read(item, each, fmt::format("{}[{}]", path, value.size()));
                value.insert(value.end(), std::move(each));
            }
        } else {
            read_object(json, value, path);
        }
    }

private:
    template <typename Value>
    using Table = std::map<std::string, std::shared_ptr<const Value>>;

    /// The first release left a word empty where it had none to give.
    template <typename Value>
    static void read_word(const std::string& word, Value& value, const std::string& path) {
        if (word.empty() && (std::same_as<Value, Label> || std::same_as<Value, Measurement> ||
                             std::same_as<Value, CellLayer>)) {
            return;
        }
        if constexpr (std::is_enum_v<Value>) {
            value = value_named<Value>(word, path);
        } else {
            const auto mark = word.find(" #");
            value.id = value_named<LayerId>(word.substr(0, mark), path);
            value.copy = mark == std::string::npos
                             ? 1
                             : parse_number<int>(word.substr(mark + 2)).value_or(0);
            require_kind(value.copy > 0, path, "a layer");
        }
    }

    template <typename Value>
    void read_object(const Json& json, Value& value, const std::string& path) {
        require_kind(json.is_object(), path, "an object");
        // A key that is missing keeps its default, and one that is unknown is a later release's.
        fields(value, [&](const char* key, auto& member) {
            if (json.contains(key)) {
                read(json[key], member, path + "." + key);
            }
        });
    }

    template <typename Value>
    std::shared_ptr<const Value> stored(const Json& json, Table<Value>& known,
                                        const std::string& path) {
        const char* table = table_of<Value>;
        const std::string key = json.is_string() ? json.get<std::string>() : "";
        if (!root_.contains(table) || !root_[table].contains(key)) {
            throw InputError(fmt::format("{} must be a key of .{}", path, table));
        }
        if (!known.contains(key)) {
            auto value = std::make_shared<Value>();
            read_object(root_[table][key], *value, fmt::format(".{}.{}", table, key));
            known[key] = value;
        }
        return known[key];
    }

    const Json& root_;
    Table<Posture> postures_;
    Table<RefusedCalls> refused_;
};

} // namespace

std::string to_json_text(const Results& results) {
    Json json{{"format", results_format}};
    Writer writer;
    json.update(writer.written(results));
    json["exposure"] = writer.written(exposure_rows(results));
    json.update(writer.tables());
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
        Reader(json).read(json, results, "");
        std::vector<ExposureRow> rows;
        Reader(json).read(json.value("exposure", Json::array()), rows, ".exposure");
        take_exposure_rows(results, rows);
        if (!json.contains(table_of<Posture>)) {
            recover_data_from_notes(results);
        }
        return results;
    } catch (const Json::parse_error& error) {
        throw refuse(1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'),
                     "it is not JSON");
    } catch (const std::exception& error) {
        throw refuse(1, error.what());
    }
}

} // namespace stackrig
