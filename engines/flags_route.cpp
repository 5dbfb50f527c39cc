// The engine's own flags, on its command line.
#include "engines/engine_commands.hpp"
#include "engines/route_file.hpp"
#include "host/lsm.hpp"
#include "host/text.hpp"
#include "layers/capabilities.hpp"
#include "layers/filter.hpp"
#include "layers/syscalls.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/policy_file.hpp"

namespace stackrig {
namespace {

/// How one layer is asked for on the engine's command line.
struct Flags {
    Template words;
    /// Words that go before the whole command.
    Template prefix;
    /// The user-ns maps that the flags can give.
    Strings maps;
};

Flags read_flags(LayerId layer, const Node& table) {
    static const std::map<LayerId, Strings> placeholders{
        {LayerId::seccomp, {"oci-profile", "bpf", "calls", "spaced-calls"}},
        {LayerId::apparmor, {"profile"}},
        {LayerId::selinux, {"context", "type"}},
        {LayerId::user_ns, {"outside", "count"}},
        {LayerId::cap_drop,
         {"capability", "each-capability", "capabilities", "short-capabilities"}},
        {LayerId::no_new_privs, {}},
        {LayerId::pids_max, {"max"}}};
    table.allow_keys(
        with({"flags", "prefix"}, layer == LayerId::user_ns ? Strings{"maps"} : Strings{}));
    if (table.find("flags") == nullptr && table.find("prefix") == nullptr) {
        table.fail("the layer has no words; add 'flags' or 'prefix'");
    }
    Flags flags{.words = read_template(table, "flags", placeholders.at(layer)),
                .prefix = read_template(table, "prefix", placeholders.at(layer)),
                .maps = UserNsRule::map_names};
    if (const Node* maps = table.find("maps")) {
        flags.maps.clear();
        for (const Node& map : maps->list()) {
            flags.maps.push_back(UserNsRule::map_names[map.choice("map", UserNsRule::map_names)]);
        }
    }
    return flags;
}

/// The 32-bit entry has calls of its own, such as umount.
Syscalls on_any_architecture(const SeccompRule& rule) {
    const CallSet forbidden = forbidden_by(rule);
    Syscalls names;
    for (std::size_t i = 0; const Call& call : host_calls()) {
        if (forbidden[i++]) {
            names.insert(call.name);
        }
    }
    return names;
}

/// The flags are repeated for each of these.
using Repeats = std::vector<Values>;

Repeats values_for(const Rule& rule, CapabilitySet held, const fs::path& folder,
                   std::vector<FileContent>& files) {
    return std::visit(
        Overloaded{
            [&](const SeccompRule& r) -> Repeats {
                files.push_back({folder / "seccomp.json", oci_seccomp_profile(r),
                                 "the filter, as an OCI profile"});
                files.push_back({folder / "seccomp.bpf", bytes_of(compile_filter(r, held)),
                                 "the filter, compiled for this architecture"});
                const Strings calls = names_in(forbidden_by(r));
                return {{{"oci-profile", {folder / "seccomp.json"}},
                         {"calls", {join(calls, ",")}},
                         {"spaced-calls", {join(on_any_architecture(r), " ")}},
                         {"bpf", {folder / "seccomp.bpf"}}}};
            },
            [](const AppArmorRule& r) -> Repeats { return {Values{{"profile", {r.profile}}}}; },
            [](const SELinuxRule& r) -> Repeats {
                return {{{"context", {r.context}}, {"type", {selinux_type(r.context)}}}};
            },
            [](const UserNsRule& r) -> Repeats {
                return {{{"outside", {std::to_string(r.range().outside)}},
                         {"count", {std::to_string(r.range().count)}}}};
            },
            [](const CapDropRule& r) {
                const std::string all = join(capability_names(r.dropped), ",");
                return mapped(capability_names(r.dropped), [&](const std::string& name) {
                    return Values{
                        {"capability", {r.dropped == all_capabilities() ? "ALL" : name}},
                        {"each-capability", {name}},
                        {"capabilities", {all}},
                        {"short-capabilities", {lower_case(replace_all(all, "CAP_", ""))}}};
                });
            },
            [](const NoNewPrivsRule&) { return Repeats(1); },
            [](const SettingsRule&) { return Repeats(); },
            [](const PidsMaxRule& r) -> Repeats {
                return {Values{{"max", {std::to_string(r.max)}}}};
            },
        },
        rule);
}

class FlagsRoute final : public RouteKind {
public:
    FlagsRoute(std::map<LayerId, Flags> flags, std::set<Origin::Form> forms)
        : RouteKind({.runners = {Runner::option},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::options,
                     .home_of = std::move(forms)}),
          flags_(std::move(flags)) {}

    [[nodiscard]] bool carries(LayerId layer) const override { return flags_.contains(layer); }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        const auto* filter = std::get_if<SeccompRule>(&placement.policy.rule);
        if (filter != nullptr && filter->profile &&
            contains(join(flags_.at(LayerId::seccomp).words, " "), "calls}")) {
            return because("it takes a list of calls, and no profile");
        }
        const auto* rule = std::get_if<UserNsRule>(&placement.policy.rule);
        return require(rule == nullptr || has(flags_.at(LayerId::user_ns).maps, rule->map_name()),
                       "it has no such map");
    }

    void add_options(const Placement& placement, const Stack& whole, const fs::path& folder,
                     Options& options) const override {
        if (const auto lines = users_lines(placement)) {
            append(options.flags, *lines);
            return;
        }
        const auto flags = flags_.find(placement.policy.layer());
        if (flags == flags_.end()) {
            return;
        }
        // Words that name no capability come once, however many are dropped.
        std::vector<std::pair<Strings, Strings>> expansions;
        for (const Values& values :
             values_for(placement.policy.rule, capabilities_in(whole), folder, options.files)) {
            add_once(expansions,
                     {expand(flags->second.prefix, values), expand(flags->second.words, values)});
        }
        for (const auto& [prefix, words] : expansions) {
            append(options.prefix, prefix);
            append(options.flags, words);
        }
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        Options options = options_for(placed, folder);
        const std::string before =
            options.prefix.empty() ? "" : shell_line(options.prefix) + " ENGINE ";
        options.files.push_back({folder / "flags.txt", before + shell_line(options.flags) + "\n",
                                 "flags for each sandbox"});
        if (traits().home_of.contains(Origin::Form::compose)) {
            options.files.push_back({folder / "compose.yaml", compose_fragment(rules_in(placed)),
                                     "the same, as keys for a Compose service"});
        }
        return options.files;
    }

private:
    /// What the sandbox keeps, which settles a profile's conditions.
    static CapabilitySet capabilities_in(const Stack& stack) {
        std::vector<Rule> rules = launch_rules(stack);
        for (const Placement& each : stack) {
            if (dynamic_cast<const FlagsRoute*>(each.route.kind.get()) != nullptr) {
                rules.push_back(each.policy.rule);
            }
        }
        return capabilities_under(rules);
    }

    std::map<LayerId, Flags> flags_;
};

Route read_flags_route(const Node& table, const Engine& engine) {
    const bool redeploys = table.flag_at("redeploys");
    std::map<LayerId, Flags> flags;
    for (const LayerId layer : all_layers) {
        if (const Node* own = table.find(name_of(layer))) {
            flags[layer] = read_flags(layer, *own);
        }
    }
    if (!has(engine.launch(), "{options}")) {
        table.fail("the flags have nowhere to go; add {options} to the 'run' or 'start' command");
    }
    std::set<Origin::Form> forms{Origin::Form::seccomp_profile};
    const Node* takes = table.find("takes");
    for (const Node& form : takes == nullptr ? std::vector<Node>{} : takes->list()) {
        forms.insert(form.choice("form", {"compose", "quadlet"}) == 0 ? Origin::Form::compose
                                                                      : Origin::Form::quadlet);
    }
    return {.name = {},
            .kind = std::make_shared<FlagsRoute>(std::move(flags), std::move(forms)),
            .redeploys = redeploys};
}

} // namespace

RouteFormat flags_route_format() {
    return {"flags", with(layer_names, {"redeploys", "takes"}), read_flags_route};
}

} // namespace stackrig
