#pragma once

#include "host/text.hpp"

namespace stackrig {

bool apparmor_is_active();
std::string why_no_apparmor();
void take_profile_at_exec(const std::string& name);
/// Takes on now the profile, if any, that was to come at exec. False if it cannot.
bool take_pending_profile();
bool apparmor_profile_is_loaded(const std::string& name);
bool apparmor_profile_enforces(const std::string& name);
/// The profiles that a policy's text defines.
Strings apparmor_profiles_in(std::string_view text);
/// Fails rather than replace a profile that is loaded.
void load_apparmor_profiles(std::string_view text);
void unload_apparmor_profile(const std::string& name);

/// Whether SELinux has a policy. It may still be permissive.
bool selinux_is_active();
bool selinux_is_enforcing();
bool selinux_context_is_valid(const std::string& context);
void take_context_at_exec(const std::string& context);
/// False for a domain that is permissive, or that may switch SELinux off. Nothing if the loaded
/// policy does not answer.
std::optional<bool> selinux_holds(const std::string& context);
bool selinux_module_is_installed(const std::string& name);
void install_selinux_module(const std::string& file);
void remove_selinux_module(const std::string& name);

} // namespace stackrig
