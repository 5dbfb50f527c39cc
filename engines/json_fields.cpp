#include "engines/json_fields.hpp"

#include "host/error.hpp"
#include "policies/document.hpp"

#include <nlohmann/json.hpp>

namespace stackrig {

std::string with_json_fields(const std::string& document, const Strings& fields, Lists lists) {
    using Json = nlohmann::ordered_json;
    std::string doing = "the engine's JSON";
    try {
        Json all = Json::parse(document);
        for (const std::string& field : fields) {
            doing = field.substr(0, field.find('='));
            const Json::json_pointer at(doing);
            const Json value = Json::parse(field.substr(doing.size() + 1));
            if (value.is_null()) {
                if (all.contains(at)) {
                    all[at.parent_pointer()].erase(at.back());
                }
            } else if (lists == Lists::extend && value.is_array() && all[at].is_array()) {
                all[at].insert(all[at].end(), value.begin(), value.end());
            } else {
                all[at] = value;
            }
        }
        return all.dump(2);
    } catch (const Json::exception& error) {
        throw Error("cannot set " + printable(doing) + ": " + error.what());
    }
}

Strings users_fields(const Stack& placed) {
    Strings fields;
    for (const Placement& each : placed) {
        const Strings lines = users_lines(each).value_or(Strings{});
        fields.insert(each.policy.layer() == LayerId::settings ? fields.begin() : fields.end(),
                      lines.begin(), lines.end());
    }
    return fields;
}

std::string field_from_argument(const std::string& word) {
    const auto equals = word.find('=');
    const std::vector<Node> values = parse_yaml(word.substr(equals + 1), "--engine-arg " + word);
    const Strings keys = split(word.substr(0, equals), ".");
    // A list is filled with nulls up to the index that is set.
    const auto is_far = [](const std::string& key) {
        constexpr unsigned most_items = 1000;
        return key.find_first_not_of("0123456789") == std::string::npos &&
               parse_number<unsigned>(key).value_or(most_items) >= most_items;
    };
    if (keys.empty() || values.size() > 1 || std::ranges::any_of(keys, is_far)) {
        throw InputError("--engine-arg " + word + ": write a field as in spec.hostname=box");
    }
    std::string pointer;
    for (const std::string& key : keys) {
        pointer += "/" + replace_all(replace_all(key, "~", "~0"), "/", "~1");
    }
    return pointer + "=" + (values.empty() ? "null" : json_of(values.front()));
}

std::string oci_config(const Bundle& bundle) {
    try {
        auto config = nlohmann::ordered_json::parse(bundle.spec);
        config["root"] = {{"path", bundle.rootfs.string()}, {"readonly", true}};
        config["process"]["terminal"] = false;
        config["process"]["args"] = bundle.arguments;
        config["mounts"].push_back(
            {{"destination", "/tmp"}, {"type", "tmpfs"}, {"source", "tmpfs"}});
        return config.dump(2);
    } catch (const nlohmann::json::exception& error) {
        throw Error(std::string("cannot make a config.json: ") + error.what());
    }
}

} // namespace stackrig
