#include "search/lsm_edits.hpp"

#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/lsm.hpp"
#include "layers/selinux.hpp"
#include "search/denials.hpp"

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
    Strings statements;
    for (const std::string& denial : denials) {
        statements.push_back(cil_allowing(domain_, denial));
    }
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

} // namespace stackrig
