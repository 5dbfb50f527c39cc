#include "search/lsm_cause.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "judge/least.hpp"
#include "layers/selinux.hpp"
#include "search/denials.hpp"
#include "search/lsm_edits.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Strings rules_asked_for(const AppArmorRule& rule, Variation& variation) {
    Strings rules;
    for (const std::string& record : variation.audited(rule)) {
        if (const auto access = apparmor_access(record, rule.profile)) {
            add_once(rules, access->rule());
        }
    }
    return rules;
}

/// A `deny` rule logs nothing, unless the whole host is told to log it.
Strings rules_asked_for_aloud(const AppArmorRule& rule, Rig& rig, Variation& variation) {
    const fs::path setting = "/sys/module/apparmor/parameters/audit";
    if (!rig.options().allow_restart || trim(read_file(setting).value_or("")) != "normal") {
        return rules_asked_for(rule, variation);
    }
    const auto entry =
        rig.journal().record(undo::CleanUp{{"sh", "-c", R"(printf normal >"$0")", setting}});
    write_setting(setting, "noquiet");
    Strings rules = rules_asked_for(rule, variation);
    rig.journal().undo(entry);
    return rules;
}

Strings denials_of(const SELinuxRule& rule, Variation& variation) {
    Strings denials;
    for (const std::string& record : variation.audited(rule)) {
        for (const std::string& denial : selinux_denials(record, selinux_type(rule.context))) {
            add_once(denials, denial);
        }
    }
    return denials;
}

} // namespace

void blame_profile(const AppArmorRule& rule, Rig& rig, Variation& variation, Cause& cause) {
    const ProfileText text(rule);
    if (!text.can_vary() || rig.lsm().was_preloaded(rule)) {
        cause.needs = rules_asked_for_aloud(rule, rig, variation);
        return;
    }
    // A copy that only complains shows all that the engine asks for, not just the first refusal.
    Strings suspects = text.liftings();
    const AppArmorRule lenient = text.copy(suspects, true);
    if (!rig.lsm().provide(lenient)) {
        return;
    }
    cause.needs = rules_asked_for(lenient, variation);
    append(suspects, cause.needs);
    const auto enough = [&](const Strings& changes) {
        const AppArmorRule copy = text.copy(changes, false);
        return !changes.empty() && rig.lsm().provide(copy) && variation.passes(copy);
    };
    if (enough(suspects)) {
        cause.needs = least_enough(suspects, enough);
        cause.proven = enough(cause.needs);
    }
}

void blame_domain(const SELinuxRule& rule, Rig& rig, Variation& variation, Cause& cause) {
    cause.needs = denials_of(rule, variation);
    // A domain that has refused nothing is not what keeps the engine from running.
    if (cause.needs.empty() || !rule.source || rig.lsm().was_preloaded(rule)) {
        return;
    }
    // The policy is relinked three times, and the last of them cannot be put off.
    variation.require_time(3 * rig.lsm().relink_time());
    const DomainAmendment amendment(rig, rule);
    try {
        amendment.make_permissive();
        cause.needs = denials_of(rule, variation);
        if (!cause.needs.empty()) {
            amendment.allow(cause.needs);
            cause.proven = variation.passes(rule);
        }
    } catch (const OutOfTime&) {
        cause.cut_short = true;
    } catch (const UndoError&) {
        throw;
    } catch (const Error& error) {
        cause.remark = fmt::format("its denials could not be allowed: {}", error.what());
    }
    // Later trials use the same domain.
    amendment.withdraw();
}

} // namespace stackrig
