#include "search/general_profile.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

struct Abstraction {
    const char* name;
    /// The starts of the patterns that it stands for, if they are only read.
    const char* patterns;
    const char* purpose;
};

constexpr auto abstractions = std::to_array<Abstraction>({
    {"nameservice",
     "/etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/resolv.conf "
     "/etc/gai.conf /etc/services /etc/protocols",
     "users and hosts, however the host looks them up"},
    {"openssl", "/etc/ssl/openssl.cnf", "OpenSSL's configuration"},
    {"ssl_certs", "/etc/ssl/certs/ /usr/share/ca-certificates/", "the trusted certificates"},
});

std::string commented(const std::string& rule, const std::string& comment) {
    return fmt::format("  {:<46} # {}\n", rule, comment);
}

std::string profile_text(const std::string& name, bool complains, const std::string& rules) {
    return fmt::format(
        "# Learned by stackrig. Each comment says what the rule was first needed for.\n"
        "abi <abi/3.0>,\n\ninclude <tunables/global>\n\n"
        "profile {} flags=(attach_disconnected,mediate_deleted{}) {{\n{}{}{}}}\n",
        name, complains ? ",complain" : "",
        commented("include <abstractions/base>", "libraries of any version, and locales"),
        commented("signal (receive),", "so that it can be stopped"), rules);
}

/// The letters that go with those that were seen: a program that writes its data will lock it and
/// read it back.
std::string general_letters(const std::string& pattern, std::set<char> letters) {
    if (letters.contains('w') && pattern.ends_with("**}")) {
        letters.insert({'r', 'k', 'l'});
    }
    if (letters.contains('x')) {
        letters.insert({'r', 'm'});
    }
    std::string text;
    for (const char letter : std::string_view("mrwlkx")) {
        text.append(letters.contains(letter) ? 1 : 0, letter);
    }
    return replace_all(text, "x", "ix");
}

} // namespace

AppArmorRule complaining_profile(const std::string& name) {
    // The first lets any program run under this profile. The second shows the files of /proc that
    // the base abstraction allows, and that ProcSubset= would hide.
    const std::string rules = "  audit /** ix,\n  audit /proc/[a-z]** r,\n";
    return {.profile = name,
            .source = LsmSource{name + ".apparmor", profile_text(name, true, rules)}};
}

AppArmorRule general_profile(const std::string& name, const Usage::Files& files) {
    Strings includes;
    std::string paths;
    for (const auto& [pattern, use] : files.patterns) {
        const auto* abstraction =
            std::ranges::find_if(abstractions, [&start = pattern](const Abstraction& each) {
                return starts_with_any(start, split(each.patterns));
            });
        if (abstraction != abstractions.end() && use.first == std::set{'r'}) {
            add_once(includes,
                     commented(fmt::format("include <abstractions/{}>", abstraction->name),
                               abstraction->purpose));
        } else {
            const char* warning =
                pattern == "/etc/shadow" ? "; these are the password hashes, so try without" : "";
            paths += commented(pattern + " " + general_letters(pattern, use.first) + ",",
                               use.second + warning);
        }
    }
    Needs rules = files.rules;
    if (rules.contains("network inet")) {
        rules.try_emplace("network inet6", "the same over IPv6");
    }
    paths += commented("owner /proc/*/{limits,smaps,smaps_rollup,stat,statm} r,",
                       "its reports on its own memory and limits");
    std::string text = join(includes, "") + (rules.empty() ? "" : "\n");
    for (const auto& [rule, reason] : rules) {
        text += commented(rule + ",", reason);
    }
    const std::string probe = "/etc/shadow";
    return {.profile = name,
            .probe = files.used.contains(probe) ? "" : probe,
            .source =
                LsmSource{name + ".apparmor", profile_text(name, false, text + "\n" + paths)}};
}

} // namespace stackrig
