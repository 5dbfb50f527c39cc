#pragma once

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/text.hpp"

#include <sys/types.h>

namespace stackrig {

/// A thread's label, such as "one//&other (enforce)".
struct AppArmorLabel {
    /// With `mixed`, some of the profiles enforce, and the label does not say which. `other` is
    /// any mode that refuses nothing by itself, such as `complain` and `unconfined`.
    enum class Mode { enforce, kill, mixed, other };

    Strings profiles;
    Mode mode = Mode::other;

    [[nodiscard]] bool enforces() const { return mode == Mode::enforce || mode == Mode::kill; }
};

/// Any label but the empty one needs libapparmor, which is there if apparmor_is_active(). Results
/// are also read on hosts without it, so split a label where it is read from the kernel.
AppArmorLabel split_apparmor_label(std::string label);

/// What one of AppArmor's audit records says. A field that it lacks is empty.
struct AppArmorRecord {
    std::string operation;
    std::string profile;
    /// A file's path, or a capability.
    std::string name;
    std::string requested_mask;
    std::string family;
};

/// Nothing unless the record is of an access that AppArmor denied, let pass or audited.
std::optional<AppArmorRecord> parse_apparmor_record(std::string_view record);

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

/// The type in a context, or nothing if it is no context. It works on any host.
std::string selinux_type(const std::string& context);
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

/// The shipped domain that confines nothing. Under a stock policy, engines fail as services.
inline const std::string selinux_base_context = "system_u:system_r:stackrig_base_t:s0";

/// Whether the kernel says that it would refuse the context this permission on the file.
bool selinux_refuses(const std::string& context, const char* permission, const fs::path& file);

/// Why the loaded policy has no way from the launcher's domain into `context` by this program.
/// The kernel reports that as a refused exec, though the domain never got to refuse anything.
Expected<> check_selinux_transition(pid_t launcher, const std::string& context,
                                    const fs::path& program);

// A new file takes the label of its directory, which whoever gets the file may not be allowed to
// open. These do nothing without SELinux, or where the file system keeps no labels.

void label_like(const fs::path& file, const fs::path& model);
/// For a file that systemd opens itself.
void label_for_systemd(const fs::path& file);
/// For an empty directory that is to be the root of a sandbox in the host's container domain.
void label_for_containers(const fs::path& directory);

/// The label for a container's files in the text of a policy's `lxc_contexts`, or an empty string.
std::string container_file_label(const std::string& contexts);

} // namespace stackrig
