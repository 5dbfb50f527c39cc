#pragma once

#include "host/text.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// What an engine needs, each with the reason that a reviewer is given, as in "a reload".
using Needs = std::map<std::string, std::string>;

/// What the kernel has logged of an engine, under layers that refuse nothing. A part that no layer
/// could log is missing, which is not the same as empty.
struct Usage {
    /// Only those that are not in `harmless_calls`.
    std::optional<Needs> calls;
    /// As in CAP_CHOWN.
    std::optional<Needs> capabilities;

    struct Files {
        /// The letters of each pattern, and its reason.
        std::map<std::string, std::pair<std::set<char>, std::string>> patterns;
        /// Each path that it used, and those of them that it wrote or ran.
        std::set<std::string> used;
        Needs changed;
        std::set<std::string> run;
        /// AppArmor's other rules, as in "network inet".
        Needs rules;
        /// The kinds of Internet socket that it bound: "tcp" and "udp".
        std::set<std::string> binds;
    };
    /// From AppArmor.
    std::optional<Files> files;
    /// From SELinux, as in "etc_t:file read".
    std::optional<Needs> denials;

    /// How many launches it rests on.
    std::string account;
    /// Why a part is missing, if that is known.
    std::optional<std::string> failure;
};

/// Runs the engine under `stack` and a logging policy on the route of each of `places`, until that
/// shows nothing new. Only seccomp and the LSMs can log.
Usage learn_usage(EngineUnderTest& target, Stack stack, const Stack& places);

/// What an AppArmor audit record asks for.
struct Access {
    /// A rule without its comma, such as `capability chown`; or a file's path, as it is.
    std::string subject;
    /// For a file: letters of "rwlkmx".
    std::string permissions = {};

    /// Without its comma. A letter of the path that would be markup becomes `?`.
    [[nodiscard]] std::string rule() const;
};

/// Nothing if the record is not of this profile's, or asks for nothing that a rule can give.
std::optional<Access> apparmor_access(const std::string& record, const std::string& profile);

/// "TARGET:CLASS PERMISSION" for each that the record denies to `domain`.
Strings selinux_denials(const std::string& record, const std::string& domain);

/// A CIL statement that allows one such denial.
std::string cil_allowing(const std::string& domain, const std::string& denial);

} // namespace stackrig
