#pragma once

#include "host/error.hpp"
#include "layers/rule.hpp"
#include "policies/shipped.hpp"
#include <map>

namespace stackrig {

/// What a file of any form gives.
struct PolicyFile {
    /// Within a layer, strictest first.
    std::vector<Policy> policies;
    /// The profiles and modules that it names, which must travel with it.
    std::vector<fs::path> attachments;
    /// What was left out, or read more kindly than its own program would.
    Strings warnings;
    /// Words for --engine-arg that choose the runtime which a container's file names, by its form.
    std::map<Origin::Form, std::string> runtimes = {};
    /// The isolation that a container's file leaves on by not naming it. A launch has it anyway,
    /// and a container that runs already may not.
    std::vector<OtherSetting> implied = {};
};

/// Reads the rig's own form, in TOML. Throws InputError.
PolicyFile parse_policy_file(const Source& source);

/// Each brings the shipped text and probe, if the label is a shipped one.
AppArmorRule apparmor_rule(const std::string& profile);
SELinuxRule selinux_rule(const std::string& context);

/// Why a profile's name or a context would not stay text in a unit file or a label.
Expected<> check_label(const std::string& label);
Expected<> check_context(const std::string& context);

/// The errno of this name, as in EPERM.
std::optional<int> errno_named(std::string_view name);

inline constexpr std::int64_t kernel_pid_limit = 4'194'304;

/// The shipped SELinux module.
LsmSource shipped_selinux_module();

} // namespace stackrig
