#include "runners/host_state.hpp"

#include "host/files.hpp"
#include "host/lsm.hpp"
#include "layers/layer.hpp"
#include "policies/policy_file.hpp"

#include <algorithm>

namespace stackrig {
namespace {

std::string label_of(const Rule& rule) {
    if (const auto* apparmor = std::get_if<AppArmorRule>(&rule)) {
        return apparmor->profile;
    }
    const auto* selinux = std::get_if<SELinuxRule>(&rule);
    return selinux == nullptr ? "" : selinux->context;
}

} // namespace

SELinuxRule base_domain() {
    return {.context = selinux_base_context, .source = shipped_selinux_module()};
}

bool needs_base_domain(const Engine& engine) {
    return selinux_is_enforcing() && engine.has_launch_route();
}

Expected<> LsmLoader::provide(const Rule& rule) {
    const auto [answer, fresh] = answers_.try_emplace(label_of(rule));
    try {
        if (const auto* apparmor = std::get_if<AppArmorRule>(&rule); fresh && apparmor != nullptr) {
            load(*apparmor);
        }
        if (const auto* selinux = std::get_if<SELinuxRule>(&rule); fresh && selinux != nullptr) {
            load(*selinux);
        }
    } catch (const Error& error) {
        answer->second = because(error.what());
    }
    return answer->second;
}

bool LsmLoader::was_preloaded(const Rule& rule) const {
    const LsmSource* source = source_of(rule);
    // One of the rig's jobs may have loaded it.
    const auto unloads_it = [&](const undo::Step& step) {
        const auto* unload = std::get_if<undo::UnloadAppArmor>(&step);
        return unload != nullptr && unload->profile == label_of(rule) &&
               read_file(unload->source) == source->text;
    };
    const auto is_loaded = [&] {
        return layer_of(rule) == LayerId::apparmor ? apparmor_profile_is_loaded(label_of(rule))
                                                   : selinux_context_is_valid(label_of(rule));
    };
    return source != nullptr && layer(layer_of(rule)).host_supports() && is_loaded() &&

           !loaded_.contains(source->text) &&
           std::ranges::none_of(journal_.readable_steps(), unloads_it);
}

void LsmLoader::load(const AppArmorRule& rule) {
    if (rule.profile == AppArmorRule::runtimes_default ||
        apparmor_profile_is_loaded(rule.profile)) {
        return;
    }
    if (!rule.source) {
        throw Error("the profile " + rule.profile +
                    " is not loaded; load it, or give its text with `file` in the policy");
    }
    const Strings names = apparmor_profiles_in(rule.source->text);
    if (!has(names, rule.profile)) {
        throw Error(rule.source->name + ": " + unknown_name("profile", rule.profile, names));
    }
    for (const std::string& name : names) {
        if (apparmor_profile_is_loaded(name)) {
            throw Error(rule.source->name + " would replace the profile " + name + "; rename it");
        }
    }
    // They are loaded from it again if they have to be lifted from a service that cannot stop.
    const fs::path source = folder_ / (random_hex(8) + ".apparmor");
    create_file(source, rule.source->text, 0600);
    for (const std::string& name : names) {
        journal_.record(undo::UnloadAppArmor{name, source});
    }
    load_apparmor_profiles(rule.source->text);
    loaded_.insert(rule.source->text);
}

void LsmLoader::load(const SELinuxRule& rule) {
    if (!selinux_context_is_valid(rule.context) && rule.source) {
        const std::string module = fs::path(rule.source->name).stem();
        if (selinux_module_is_installed(module)) {
            throw Error("a module called " + module + " is installed already, and does not allow " +
                        rule.context + "; mend the context, or rename the file");
        }
        write_durably(folder_ / rule.source->name, rule.source->text);
        journal_.record(undo::RemoveSELinux{module, folder_ / rule.source->name});
        const auto started = Clock::now();
        install_selinux_module(folder_ / rule.source->name);
        relink_time_ = since(started);
        loaded_.insert(rule.source->text);
    }
    if (!selinux_context_is_valid(rule.context)) {
        throw Error("the loaded policy does not know " + rule.context +
                    "; install its module, or give that with `file` in the policy");
    }
}

} // namespace stackrig
