#include "host/journal_format.hpp"

#include "host/error.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace undo {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sweep, id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoveTree, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoveEmpty, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RestoreFile, path, kept, written)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RestoreUnit, unit, active)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnloadAppArmor, profile)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoveSELinux, module)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CleanUp, command)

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
    "restore-unit", "unload-apparmor", "remove-selinux", "clean-up"};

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
