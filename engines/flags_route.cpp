#include "host/overloaded.hpp"
#include "layers/capabilities.hpp"
#include "layers/filter.hpp"
#include "layers/selinux.hpp"
#include "policies/export.hpp"
#include "runners/option.hpp"

namespace stackrig {
namespace {

/// The flags are repeated for each of these.
using Repeats = std::vector<Values>;

CapabilitySet capabilities_in(const Stack& stack) {
    std::vector<Rule> rules = rules_on(stack, Route::Kind::launch);
    append(rules, rules_on(stack, Route::Kind::flags));
    return capabilities_under(rules);
}

Repeats values_for(const Rule& rule, const Stack& stack, const fs::path& folder,
                   std::vector<FileContent>& files) {
    return std::visit(
        Overloaded{
            [&](const SeccompRule& r) -> Repeats {
                files.push_back({folder / "seccomp.json", oci_seccomp_profile(r),
                                 "the filter, as an OCI profile"});
                files.push_back({folder / "seccomp.bpf",
                                 bytes_of(compile_filter(r, capabilities_in(stack))),
                                 "the filter, compiled for this architecture"});
                return {{{"oci-profile", {folder / "seccomp.json"}},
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
                Repeats repeats;
                for (const std::string& name : r.dropped == all_capabilities()
                                                   ? Strings{"ALL"}
                                                   : capability_names(r.dropped)) {
                    repeats.push_back({{"capability", {name}}});
                }
                return repeats;
            },
            [](const NoNewPrivsRule&) { return Repeats(1); },
            [](const SettingsRule&) { return Repeats(); },
            [](const PidsMaxRule& r) -> Repeats {
                return {Values{{"max", {std::to_string(r.max)}}}};
            },
        },
        rule);
}

} // namespace

Options options_for(const Stack& stack, const fs::path& folder) {
    Options options;
    for (const Placement& placement : stack) {
        if (!placement.route.flags.contains(placement.policy.layer())) {
            continue;
        }
        const Flags& flags = placement.route.flags.at(placement.policy.layer());
        for (const Values& values :
             values_for(placement.policy.rule, stack, folder, options.files)) {
            append(options.prefix, expand(flags.prefix, values));
            append(options.flags, expand(flags.words, values));
        }
    }
    return options;
}

} // namespace stackrig
