#include "host/journal.hpp"

#include "host/error.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace undo {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sweep, id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoveTree, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsersManager, user)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoveEmpty, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RestoreFile, path, kept, written)

// These steps have keys that a journal of format 1 may lack.

inline void to_json(nlohmann::json& json, const RestoreUnit& step) {
    json = {{"unit", step.unit}, {"active", step.active}, {"limited", step.limited}};
}

inline void from_json(const nlohmann::json& json, RestoreUnit& step) {
    step = {.unit = json.at("unit").get<std::string>(),
            .active = json.at("active").get<bool>(),
            .limited = json.value("limited", false)};
}

inline void to_json(nlohmann::json& json, const UnloadAppArmor& step) {
    json = {{"profile", step.profile}, {"source", step.source}};
}

inline void from_json(const nlohmann::json& json, UnloadAppArmor& step) {
    step = {json.at("profile").get<std::string>(), json.value("source", "")};
}

inline void to_json(nlohmann::json& json, const RemoveSELinux& step) {
    json = {{"module", step.module}, {"source", step.source}};
}

inline void from_json(const nlohmann::json& json, RemoveSELinux& step) {
    step = {json.at("module").get<std::string>(), json.value("source", "")};
}

inline void to_json(nlohmann::json& json, const CleanUp& step) {
    json = {{"command", step.command},
            {"key", step.key},
            {"milliseconds", step.timeout.count()},
            {"must-pass", step.must_pass}};
}

inline void from_json(const nlohmann::json& json, CleanUp& step) {
    step = {.command = json.at("command").get<Strings>(),
            .key = json.value("key", ""),
            .timeout = Milliseconds{json.value("milliseconds", CleanUp::usual_timeout.count())},
            .must_pass = json.value("must-pass", false)};
}

inline void to_json(nlohmann::json& json, const ReloadUnits& /*step*/) {
    json = nlohmann::json::object();
}

inline void from_json(const nlohmann::json& /*json*/, ReloadUnits& /*step*/) {}

} // namespace undo

namespace {

constexpr int journal_format = 1;

// In the order of undo::Step.
constexpr std::array<std::string_view, std::variant_size_v<undo::Step>> step_names{
    "sweep",        "remove-tree",     "remove-empty",   "restore-file", "reload-units",
    "restore-unit", "unload-apparmor", "remove-selinux", "clean-up",     "users-manager"};

template <std::size_t Index = 0>
undo::Step step_from(const nlohmann::json& json) {
    if constexpr (Index == step_names.size()) {
        throw Error("its step is unknown");
    } else {
        if (json.at("step").get<std::string>() == step_names[Index]) {
            return json.get<std::variant_alternative_t<Index, undo::Step>>();
        }
        return step_from<Index + 1>(json);
    }
}

} // namespace

std::string format_step(const undo::Step& step) {
    auto json = std::visit([](const auto& each) { return nlohmann::json(each); }, step);
    json["format"] = journal_format;
    json["step"] = step_names.at(step.index());
    try {
        return json.dump() + "\n";
    } catch (const nlohmann::json::exception&) {
        throw InputError("cannot journal how to " + printable(undo::describe(step)) +
                         "; use names that are valid UTF-8");
    }
}

undo::Step parse_step(std::string_view text, const std::string& file) {
    try {
        const auto json = nlohmann::json::parse(text);
        if (json.at("format") != journal_format) {
            throw Error("a newer stackrig wrote it");
        }
        undo::Step step = step_from(json);
        // A sweep kills whatever bears the ID, and a short one would match the whole host.
        if (const auto* sweep = std::get_if<undo::Sweep>(&step);
            sweep != nullptr && (!sweep->id.starts_with("stackrig-") || sweep->id.size() < 17)) {
            throw Error("its ID is not a run's");
        }
        return step;
    } catch (const std::exception& error) {
        throw Error(file + ":1: cannot read this step of the journal (" + error.what() +
                    "); undo it by hand, then delete the file");
    }
}

} // namespace stackrig
