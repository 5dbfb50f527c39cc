#include "host/lsm.hpp"

#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/library.hpp"

#include <cstdint>

namespace stackrig {
namespace {

// RHEL has no libapparmor, and Arch no libselinux. Their few functions are declared where they are
// called, so that a program built on either still works with both LSMs, in the lab or by --host.
const Library& libapparmor() {
    static const Library library("libapparmor.so.1");
    return library;
}

const Library& libselinux() {
    static const Library library("libselinux.so.1");
    return library;
}

/// libselinux's av_decision.
struct AccessDecision {
    unsigned allowed = 0;
    unsigned decided = 0;
    unsigned audit_allow = 0;
    unsigned audit_deny = 0;
    unsigned sequence = 0;
    unsigned flags = 0;
};

const fs::path apparmor_folder = "/sys/kernel/security/apparmor";

// A change of module relinks the whole policy.
constexpr Seconds relink_time{900};

bool lists_profile(const std::string& start) {
    return contains("\n" + read_file(apparmor_folder / "profiles").value_or(""), "\n" + start);
}

std::string run_parser(const char* action, std::string_view text) {
    const Finished parser =
        run({{"apparmor_parser", action, "--skip-cache"}}, Seconds{300}, memory_file(text).get());
    if (!parser.ok()) {
        throw Error("apparmor_parser failed with " + parser.complaint());
    }
    return parser.out;
}

} // namespace

bool apparmor_is_active() {
    static const bool active =
        libapparmor() && libapparmor().function<int()>("aa_is_enabled")() == 1;
    return active;
}

std::string why_no_apparmor() {
    const bool enabled =
        trim(read_file("/sys/module/apparmor/parameters/enabled").value_or("")) == "Y";
    return enabled && !libapparmor() ? "this host has AppArmor, but not the package libapparmor1"
                                     : "AppArmor is not active on this host";
}

void take_profile_at_exec(const std::string& name) {
    if (!apparmor_is_active() ||
        libapparmor().function<int(const char*)>("aa_change_onexec")(name.c_str()) != 0) {
        throw_errno("take on the profile " + name);
    }
}

bool take_pending_profile() {
    const std::string label = trim(read_file("/proc/thread-self/attr/apparmor/exec").value_or(""));
    const std::string name = label.substr(0, label.rfind(" ("));
    return name.empty() ||
           libapparmor().function<int(const char*)>("aa_change_profile")(name.c_str()) == 0;
}

bool apparmor_profile_is_loaded(const std::string& name) {
    return lists_profile(name + " (");
}

bool apparmor_profile_enforces(const std::string& name) {
    return lists_profile(name + " (enforce)") || lists_profile(name + " (kill)");
}

Strings apparmor_profiles_in(std::string_view text) {
    return split(run_parser("--names", text), "\n");
}

void load_apparmor_profiles(std::string_view text) {
    run_parser("--add", text);
}

void unload_apparmor_profile(const std::string& name) {
    if (apparmor_profile_is_loaded(name) && !write_setting(apparmor_folder / ".remove", name)) {
        throw_errno("write to " + (apparmor_folder / ".remove").string());
    }
}

bool selinux_is_active() {
    // Until a policy is loaded, every process has the bare label "kernel".
    static const bool active = libselinux() &&
                               libselinux().function<int()>("is_selinux_enabled")() == 1 &&
                               contains(read_file("/proc/self/attr/current").value_or(""), ":");
    return active;
}

bool selinux_is_enforcing() {
    return selinux_is_active() && libselinux().function<int()>("security_getenforce")() == 1;
}

bool selinux_context_is_valid(const std::string& context) {
    return selinux_is_active() && libselinux().function<int(const char*)>(
                                      "security_check_context_raw")(context.c_str()) == 0;
}

void take_context_at_exec(const std::string& context) {
    if (!selinux_is_active() ||
        libselinux().function<int(const char*)>("setexeccon_raw")(context.c_str()) != 0) {
        throw_errno("take on the context " + context);
    }
}

std::optional<bool> selinux_holds(const std::string& context) {
    using Class = std::uint16_t;
    const Library& library = libselinux();
    const Class security =
        library.function<Class(const char*)>("string_to_security_class")("security");
    const unsigned setenforce =
        library.function<unsigned(Class, const char*)>("string_to_av_perm")(security, "setenforce");
    const auto compute =
        library.function<int(const char*, const char*, Class, unsigned, AccessDecision*)>(
            "security_compute_av_flags_raw");
    AccessDecision decision;
    if (compute(context.c_str(), "system_u:object_r:security_t:s0", security, setenforce,
                &decision) != 0) {
        return std::nullopt;
    }
    constexpr unsigned permissive = 1;
    return (decision.flags & permissive) == 0 && (decision.allowed & setenforce) == 0;
}

bool selinux_module_is_installed(const std::string& name) {
    return has(split(run_or_throw({{"semodule", "--list-modules=full"}}, relink_time)), name);
}

void install_selinux_module(const std::string& file) {
    // semodule runs in a domain of its own, which may map little but the files of its store.
    const Library& library = libselinux();
    if (char* label = nullptr; library.function<int(const char*, char**)>("getfilecon_raw")(
                                   "/var/lib/selinux", &label) > 0) {
        library.function<int(const char*, const char*)>("setfilecon_raw")(file.c_str(), label);
        library.function<void(char*)>("freecon")(label);
    }
    run_or_throw({{"semodule", "--install", file}}, relink_time);
}

void remove_selinux_module(const std::string& name) {
    // An install that was cut short may have reached the kernel and not the store.
    run_or_throw({selinux_module_is_installed(name) ? Strings{"semodule", "--remove", name}
                                                    : Strings{"semodule", "--build"}},
                 relink_time);
}

} // namespace stackrig
