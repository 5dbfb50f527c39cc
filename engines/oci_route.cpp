#include "host/error.hpp"
#include "host/overloaded.hpp"
#include "layers/capabilities.hpp"
#include "layers/seccomp_profile.hpp"
#include "policies/export.hpp"
#include "runners/option.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using Json = nlohmann::ordered_json;

void add_user_namespace(Json& config, const IdRange& range) {
    const Json map = Json::array(
        {{{"containerID", range.inside}, {"hostID", range.outside}, {"size", range.count}}});
    Json& platform = config["linux"];
    platform["uidMappings"] = map;
    platform["gidMappings"] = map;
    const Json user{{"type", "user"}};
    if (!has(platform["namespaces"], user)) {
        platform["namespaces"].push_back(user);
    }
}

/// It only ever takes away: keeping a capability does not grant one that the spec lacks.
void drop_capabilities(Json& config, CapabilitySet dropped) {
    const Strings names = capability_names(dropped);
    Json& sets = config["process"]["capabilities"];
    for (const char* set : {"bounding", "effective", "permitted", "inheritable", "ambient"}) {
        Strings kept = sets.contains(set) ? sets[set].get<Strings>() : Strings{};
        std::erase_if(kept, [&](const std::string& name) { return has(names, name); });
        sets[set] = kept;
    }
}

/// A runtime knows nothing of Docker's conditions, so they are settled for the spec's bounding set.
void set_filter(Json& config, const SeccompRule& rule) {
    CapabilitySet held = 0;
    for (const std::string& name :
         config.value(Json::json_pointer("/process/capabilities/bounding"), Strings{})) {
        held |= capability_named(name).value_or(0);
    }
    config["linux"]["seccomp"] = Json::parse(oci_seccomp_profile(for_capabilities(rule, held)));
}

std::vector<Rule> filter_last(std::vector<Rule> rules) {
    std::ranges::stable_partition(
        rules, [](const Rule& rule) { return layer_of(rule) != LayerId::seccomp; });
    return rules;
}

void set_field(Json& config, const Rule& rule) {
    std::visit(
        Overloaded{
            [&](const SeccompRule& r) { set_filter(config, r); },
            [&](const AppArmorRule& r) { config["process"]["apparmorProfile"] = r.profile; },
            [&](const SELinuxRule& r) { config["process"]["selinuxLabel"] = r.context; },
            [&](const UserNsRule& r) { add_user_namespace(config, r.range()); },
            [&](const CapDropRule& r) { drop_capabilities(config, r.dropped); },
            [&](const NoNewPrivsRule&) { config["process"]["noNewPrivileges"] = true; },
            [&](const PidsMaxRule& r) { config["linux"]["resources"]["pids"]["limit"] = r.max; },
            [](const SettingsRule&) {},
        },
        rule);
}

} // namespace

std::string oci_fields(const std::vector<Rule>& rules) {
    Json config = Json::object();
    for (const Rule& rule : filter_last(rules)) {
        // With no spec to take from, the sets start full, and what is left is their upper bound.
        if (layer_of(rule) == LayerId::cap_drop) {
            for (const char* set : {"bounding", "effective", "permitted"}) {
                config["process"]["capabilities"][set] = capability_names(all_capabilities());
            }
        }
        set_field(config, rule);
    }
    return config.dump(2) + "\n";
}

std::string oci_config(const Bundle& bundle, const std::vector<Rule>& rules) {
    try {
        Json config = Json::parse(bundle.spec);
        config["root"] = {{"path", bundle.rootfs.string()}, {"readonly", true}};
        config["process"]["terminal"] = false;
        config["process"]["args"] = bundle.arguments;
        config["mounts"].push_back(
            {{"destination", "/tmp"}, {"type", "tmpfs"}, {"source", "tmpfs"}});
        for (const Rule& rule : filter_last(rules)) {
            set_field(config, rule);
        }
        return config.dump(2);
    } catch (const Json::exception& error) {
        throw Error(std::string("cannot make a config.json: ") + error.what());
    }
}

} // namespace stackrig
