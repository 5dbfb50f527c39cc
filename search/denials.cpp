#include "search/denials.hpp"

#include "host/audit.hpp"
#include "host/lsm.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>

namespace stackrig {
namespace {

bool is_plain(char letter, std::string_view others) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains(others, {&letter, 1});
}

/// Parts of a record are the engine's own text, and go into a policy that root loads.
bool is_word(const std::string& text) {
    return !text.empty() &&
           std::ranges::all_of(text, [](char each) { return is_plain(each, "_"); });
}

std::optional<Access> file_access(const AppArmorRecord& record) {
    // Only the rig may widen a path.
    Access access{replace_all(record.name, "*", "?")};
    // Creating, deleting and appending are all given by w.
    for (const char* letters : {"r", "wcda", "l", "k", "m", "x"}) {
        if (record.requested_mask.find_first_of(letters) != std::string::npos) {
            access.permissions += letters[0];
        }
    }
    if (!access.subject.starts_with('/') || access.permissions.empty()) {
        return std::nullopt;
    }
    return access;
}

} // namespace

std::string Access::rule() const {
    if (permissions.empty()) {
        return subject;
    }
    std::string path = subject;
    std::ranges::replace_if(path, [](char each) { return !is_plain(each, "/._-+:*#"); }, '?');
    return path + " " + replace_all(permissions, "x", "ix");
}

std::optional<Access> apparmor_access(const std::string& record, const std::string& profile) {
    static const std::map<std::string, std::string> whole_classes{
        {"mount", "mount"},
        {"umount", "umount"},
        {"pivotroot", "pivot_root"},
        {"ptrace", "ptrace"},
        {"signal", "signal"},
        {"userns_create", "userns"},
        {"change_onexec", "change_profile"},
        {"change_profile", "change_profile"}};
    const auto parsed = parse_apparmor_record(record);
    if (!parsed || (parsed->profile != profile && !parsed->profile.starts_with(profile + "//"))) {
        return std::nullopt;
    }
    if (const auto rule = whole_classes.find(parsed->operation); rule != whole_classes.end()) {
        return Access{rule->second};
    }
    if (parsed->operation == "capable" && is_word(parsed->name)) {
        return Access{"capability " + parsed->name};
    }
    if (is_word(parsed->family)) {
        return Access{parsed->family == "unix" ? "unix" : "network " + parsed->family};
    }
    return file_access(*parsed);
}

Strings selinux_denials(const std::string& record, const std::string& domain) {
    const auto open = record.find('{');
    const auto close = record.find('}');
    const std::string target = selinux_type(audit_field(record, "tcontext"));
    const std::string kind = audit_field(record, "tclass");
    Strings denials;
    if (!contains(record, "avc:  denied") || open >= close || !is_word(target) || !is_word(kind) ||
        selinux_type(audit_field(record, "scontext")) != domain) {
        return denials;
    }
    for (const std::string& permission : split(record.substr(open + 1, close - open - 1))) {
        if (is_word(permission)) {
            denials.push_back(fmt::format("{}:{} {}", target, kind, permission));
        }
    }
    return denials;
}

std::string cil_allowing(const std::string& domain, const std::string& denial) {
    const Strings parts = split(denial, ": ");
    return fmt::format("(allow {} {} ({} ({})))", domain, parts.at(0), parts.at(1), parts.at(2));
}

} // namespace stackrig
