#include "trials/search/denials.hpp"

#include "host/audit.hpp"
#include "layers/selinux.hpp"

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

/// The kernel writes a name in hex if it has a blank or a quote.
std::string path_in(const std::string& record) {
    const std::string name = audit_field(record, "name");
    std::string decoded;
    for (std::size_t i = 0; !name.starts_with('/') && i + 1 < name.size(); i += 2) {
        decoded += static_cast<char>(parse_number<int>(name.substr(i, 2), 16).value_or('?'));
    }
    return name.starts_with('/') ? name : decoded;
}

std::optional<Access> file_access(const std::string& record) {
    Access access{path_in(record)};
    const std::string asked = audit_field(record, "requested_mask");
    // Creating, deleting and appending are all given by w.
    for (const char* letters : {"r", "wcda", "l", "k", "m", "x"}) {
        if (asked.find_first_of(letters) != std::string::npos) {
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
    const auto field = [&](const char* key) { return audit_field(record, key); };
    const std::string label = field("profile");
    if (!has(Strings{"DENIED", "ALLOWED", "AUDIT"}, field("apparmor")) ||
        (label != profile && !label.starts_with(profile + "//"))) {
        return std::nullopt;
    }
    if (const auto rule = whole_classes.find(field("operation")); rule != whole_classes.end()) {
        return Access{rule->second};
    }
    if (is_word(field("capname"))) {
        return Access{"capability " + field("capname")};
    }
    if (is_word(field("family"))) {
        return Access{field("family") == "unix" ? "unix" : "network " + field("family")};
    }
    auto access = file_access(record);
    if (access) {
        // Only the rig may widen a path.
        access->subject = replace_all(access->subject, "*", "?");
    }
    return access;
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
