// The fields of an OCI bundle's config.json.
#include "engines/json_fields.hpp"
#include "engines/route_file.hpp"
#include "host/error.hpp"
#include "host/text.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"
#include "layers/seccomp_profile.hpp"
#include "policies/containers/readers.hpp"
#include "policies/policy_file.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using OrderedJson = nlohmann::ordered_json;

void add_user_namespace(OrderedJson& config, const IdRange& range) {
    const OrderedJson map = OrderedJson::array(
        {{{"containerID", range.inside}, {"hostID", range.outside}, {"size", range.count}}});
    OrderedJson& platform = config["linux"];
    platform["uidMappings"] = map;
    platform["gidMappings"] = map;
    const OrderedJson user{{"type", "user"}};
    if (!has(platform["namespaces"], user)) {
        platform["namespaces"].push_back(user);
    }
}

/// It only ever takes away: keeping a capability does not grant one that the spec lacks.
void drop_capabilities(OrderedJson& config, CapabilitySet dropped) {
    const Strings names = capability_names(dropped);
    OrderedJson& sets = config["process"]["capabilities"];
    for (const char* set : {"bounding", "effective", "permitted", "inheritable", "ambient"}) {
        Strings kept = sets.contains(set) ? sets[set].get<Strings>() : Strings{};
        std::erase_if(kept, [&](const std::string& name) { return has(names, name); });
        sets[set] = kept;
    }
}

/// A runtime knows nothing of Docker's conditions, so they are settled for the spec's bounding set.
void set_filter(OrderedJson& config, const SeccompRule& rule) {
    CapabilitySet held = 0;
    for (const std::string& name :
         config.value(OrderedJson::json_pointer("/process/capabilities/bounding"), Strings{})) {
        held |= capability_named(name).value_or(0);
    }
    config["linux"]["seccomp"] =
        OrderedJson::parse(oci_seccomp_profile(for_capabilities(rule, held)));
}

std::vector<Rule> filter_last(std::vector<Rule> rules) {
    std::ranges::stable_partition(
        rules, [](const Rule& rule) { return layer_of(rule) != LayerId::seccomp; });
    return rules;
}

void set_field(OrderedJson& config, const Rule& rule) {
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

/// The rules alone, as fields to merge into a config.json.
std::string oci_fields(const std::string& spec, const std::vector<Rule>& rules) {
    const OrderedJson own = OrderedJson::parse(spec);
    OrderedJson config = OrderedJson::object();
    // A list takes the place of the spec's when it is merged, so it starts as the spec's.
    for (const auto& [path, layer] : {std::pair{"/process/capabilities", LayerId::cap_drop},
                                      {"/linux/namespaces", LayerId::user_ns}}) {
        if (const OrderedJson::json_pointer at(path);
            own.contains(at) && std::ranges::count(rules, layer, layer_of) > 0) {
            config[at] = own[at];
        }
    }
    for (const Rule& rule : filter_last(rules)) {
        set_field(config, rule);
    }
    return config.dump(2) + "\n";
}

std::string with_fields(const std::string& text, const std::vector<Rule>& rules) {
    try {
        OrderedJson config = OrderedJson::parse(text);
        for (const Rule& rule : filter_last(rules)) {
            set_field(config, rule);
        }
        return config.dump(2);
    } catch (const OrderedJson::exception& error) {
        throw Error(std::string("cannot make a config.json: ") + error.what());
    }
}

/// A user's mounts take the place of the engine's, and leave the volumes that the rig was given.
std::string with_users_fields(const std::string& text, const Strings& fields) {
    OrderedJson config = OrderedJson::parse(with_json_fields(text, fields));
    if (std::ranges::none_of(
            fields, [](const std::string& each) { return each.starts_with("/mounts="); })) {
        return config.dump(2);
    }
    OrderedJson own = OrderedJson::parse(text);
    for (OrderedJson& mount : own.at("mounts")) {
        const std::string point = mount.value("destination", "");
        const auto is_there = [&](const OrderedJson& each) {
            return each.value("destination", "") == point;
        };
        if (is_kernels_mount_point(point) || std::ranges::any_of(config["mounts"], is_there)) {
            continue;
        }
        // The rig's /tmp then stands for the root's own, and is no more writable than that.
        if (point == "/tmp" && config.value(OrderedJson::json_pointer("/root/readonly"), false)) {
            mount["options"].push_back("ro");
        }
        config["mounts"].push_back(mount);
    }
    return config.dump(2);
}

class OciRoute final : public RouteKind {
public:
    OciRoute()
        : RouteKind({.runners = {Runner::option},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::options,
                     .home_of = {Origin::Form::seccomp_profile, Origin::Form::oci_config}}) {}

    void edit_sandbox_files(const Stack& placed, std::vector<FileContent>& files) const override {
        for (FileContent& file : files) {
            if (file.path.filename() == bundle_config_name) {
                Stack translated = placed;
                std::erase_if(translated,
                              [](const Placement& each) { return users_lines(each).has_value(); });
                file.content = with_fields(with_users_fields(file.content, users_fields(placed)),
                                           rules_in(translated));
            }
        }
    }

    [[nodiscard]] Strings describe(const Placement& placement) const override {
        const Policy& policy = placement.policy;
        return {"set in DIR/config.json: " + layer(policy.layer()).describe(policy.rule)};
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& oci_spec) const override {
        return {{folder / "config-fields.json", oci_fields(oci_spec, rules_in(placed)),
                 "fields to merge into the bundle's config.json"}};
    }
};

Route read_oci_route(const Node& table, const Engine& engine) {
    if (engine.oci_spec.empty()) {
        table.fail("there is no config.json to edit; add 'oci-spec' to [commands]");
    }
    return {.name = {}, .kind = std::make_shared<OciRoute>()};
}

} // namespace

RouteFormat oci_route_format() {
    return {"oci", {}, read_oci_route};
}

} // namespace stackrig
