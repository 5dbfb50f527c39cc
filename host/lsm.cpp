#include "host/lsm.hpp"

#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"

#include <selinux/selinux.h>
#include <sys/apparmor.h>

namespace stackrig {
namespace {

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
    static const bool active = aa_is_enabled() == 1;
    return active;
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
    static const bool active = is_selinux_enabled() == 1 &&
                               contains(read_file("/proc/self/attr/current").value_or(""), ":");
    return active;
}

bool selinux_is_enforcing() {
    return selinux_is_active() && security_getenforce() == 1;
}

bool selinux_context_is_valid(const std::string& context) {
    return security_check_context_raw(context.c_str()) == 0;
}

bool selinux_module_is_installed(const std::string& name) {
    return has(split(run_or_throw({{"semodule", "--list-modules=full"}}, relink_time)), name);
}

void install_selinux_module(const std::string& file) {
    // semodule runs in a domain of its own, which may map little but the files of its store.
    if (char* label = nullptr; getfilecon_raw("/var/lib/selinux", &label) > 0) {
        setfilecon_raw(file.c_str(), label);
        freecon(label);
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
