#include "search/variation.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/lsm.hpp"
#include "judge/least.hpp"
#include "search/usage.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

const std::string lifted = "no ";

bool opens_block(const std::string& line) {
    return trim(line).ends_with('{') && !trim(line).starts_with('#');
}

std::string lifting_of_line(const std::string& line) {
    std::string rule = trim(line);
    rule.erase(0, rule.starts_with("audit ") ? std::strlen("audit ") : 0);
    return rule.starts_with("deny ") && rule.ends_with(',')
               ? lifted + rule.substr(0, rule.size() - 1)
               : "";
}

/// Without an attachment, which would put the copy on the host's own programs.
std::string profile_header(const std::string& line, const std::string& name, bool complain) {
    const auto open = line.find('(');
    Strings flags = open == std::string::npos
                        ? Strings{}
                        : split(line.substr(open + 1, line.find(')') - open - 1), ", ");
    if (complain) {
        std::erase(flags, "enforce");
        flags.emplace_back("complain");
    }
    return fmt::format("profile {} {}{{", name,
                       flags.empty() ? "" : "flags=(" + join(flags, ",") + ") ");
}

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
    if (!rig.options().allow_restart || read_setting(setting) != "normal") {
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

ProfileText::ProfileText(const AppArmorRule& rule)
    : name_(rule.profile), probe_(rule.probe),
      lines_(split(rule.source.value_or(LsmSource{}).text, "\n")) {}

bool ProfileText::can_vary() const {
    return std::ranges::count_if(lines_, opens_block) == 1 &&
           split(*std::ranges::find_if(lines_, opens_block)).at(0) == "profile";
}

Strings ProfileText::liftings() const {
    Strings all;
    for (const std::string& line : lines_) {
        if (const std::string name = lifting_of_line(line); !name.empty()) {
            add_once(all, name);
        }
    }
    return all;
}

AppArmorRule ProfileText::copy(const Strings& changes, bool complain) const {
    const std::string name =
        name_ + "-" + sha256(fmt::format("{} {}", complain, join(changes, "\n"))).substr(0, 8);
    std::string text;
    for (std::string line : lines_) {
        if (opens_block(line)) {
            line = profile_header(line, name, complain);
            for (const std::string& change : changes) {
                line += change.starts_with(lifted) ? "" : "\n" + change + ",";
            }
        }
        text += has(changes, lifting_of_line(line)) ? "" : line + "\n";
    }
    return {.profile = name,
            .probe = probe_,
            .source = LsmSource{name, replace_all(text, "peer=" + name_, "peer=" + name)}};
}

DomainAmendment::DomainAmendment(Rig& rig, const SELinuxRule& rule)
    : rig_(rig), domain_(selinux_type(rule.context)), name_("stackrig_" + random_hex(8)),
      entry_(rig.journal().record(undo::RemoveSELinux{name_})) {}

void DomainAmendment::make_permissive() const {
    set({"(typepermissive " + domain_ + ")"});
}

void DomainAmendment::allow(const Strings& denials) const {
    Strings statements =
        mapped(denials, [&](const std::string& denial) { return cil_allowing(domain_, denial); });
    set(statements);
}

void DomainAmendment::withdraw() const {
    rig_.journal().undo(entry_);
    rig_.selinux_amendment.clear();
}

void DomainAmendment::set(const Strings& statements) const {
    const fs::path file = rig_.folder() / (name_ + ".cil");
    write_durably(file, join(statements, "\n"));
    install_selinux_module(file);
    rig_.selinux_amendment = join(statements, "\n");
    // A service that the domain kept down must get another start, though its drop-in is the same.
    if (rig_.host().has_failed()) {
        rig_.host().move_to({}, ServiceManager::patience);
    }
}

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
