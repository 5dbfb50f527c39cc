#include "host/lsm.hpp"

#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/library.hpp"

#include <array>
#include <map>
#include <memory>
#include <selinux/context.h>
#include <sys/apparmor.h>

// This header names members with two of C++'s keywords.
// NOLINTBEGIN(clang-diagnostic-keyword-macro)
#define namespace aa_namespace
#define class aa_class
extern "C" {
#include <aalogparse/aalogparse.h>
}
#undef namespace
#undef class
// NOLINTEND(clang-diagnostic-keyword-macro)

namespace stackrig {
namespace {

// RHEL has no libapparmor, so it is not linked.
const Library& libapparmor() {
    static const Library library("libapparmor.so.1", "libapparmor1");
    return library;
}

#define STACKRIG_APPARMOR(name) STACKRIG_FUNCTION(libapparmor(), name)

const fs::path apparmor_folder = "/sys/kernel/security/apparmor";

// A change of module relinks the whole policy.
constexpr Seconds relink_time{900};

bool lists_profile(const std::string& start) {
    return contains("\n" + read_or_empty(apparmor_folder / "profiles"), "\n" + start);
}

std::string run_parser(const char* action, std::string_view text) {
    const Finished parser =
        run({{"apparmor_parser", action, "--skip-cache"}}, Seconds{300}, memory_file(text).get());
    if (!parser.ok()) {
        throw Error("apparmor_parser failed with " + parser.complaint());
    }
    return parser.out;
}

std::string text_or_empty(const char* text) {
    return text == nullptr ? "" : text;
}

/// libapparmor gives up on a record at the first key that is newer than itself, such as `class` in
/// version 3.0, and leaks on one that is repeated. So it gets only the wanted fields, once each.
/// The kernel writes these in hex if they hold a blank, and leaves a backslash as it is, which the
/// library would take for an escape.
std::string wanted_fields(std::string_view record) {
    Strings keys{
        "apparmor=", "operation=", "profile=", "name=", "capname=", "requested_mask=", "family="};
    std::string text = "type=AVC msg=audit(0.0:0):";
    for (const std::string& field : split(record)) {
        const std::string key = field.substr(0, field.find('=') + 1);
        const std::string value = field.substr(key.size());
        // In any other, the library could find the start of a further field.
        const bool is_one_value =
            value.starts_with('"')
                ? value.find('"', 1) == value.size() - 1
                : value.find_first_not_of("0123456789ABCDEF") == std::string::npos;
        if (is_one_value && std::erase(keys, key) > 0) {
            text += " " + replace_all(field, "\\", "\\\\");
        }
    }
    return text;
}

} // namespace

AppArmorLabel split_apparmor_label(std::string label) {
    using Mode = AppArmorLabel::Mode;
    static const std::map<std::string, Mode> modes{
        {"enforce", Mode::enforce}, {"kill", Mode::kill}, {"mixed", Mode::mixed}};
    if (label.empty()) {
        return {};
    }
    char* mode = nullptr;
    const char* names = STACKRIG_APPARMOR(aa_splitcon)(label.data(), &mode);
    const auto known = modes.find(text_or_empty(mode));
    // A label with no mode, other than "unconfined", comes back as null and is left whole.
    return {.profiles = split(replace_all(names == nullptr ? label : names, "//&", "\n"), "\n"),
            .mode = known == modes.end() ? Mode::other : known->second};
}

std::optional<AppArmorRecord> parse_apparmor_record(std::string_view record) {
    const std::unique_ptr<aa_log_record, void (*)(aa_log_record*)> parsed(
        STACKRIG_APPARMOR(parse_record)(wanted_fields(record).data()),
        STACKRIG_APPARMOR(free_record));
    if (!parsed ||
        !has(std::array{AA_RECORD_DENIED, AA_RECORD_ALLOWED, AA_RECORD_AUDIT}, parsed->event)) {
        return std::nullopt;
    }
    return AppArmorRecord{.operation = text_or_empty(parsed->operation),
                          .profile = text_or_empty(parsed->profile),
                          .name = text_or_empty(parsed->name),
                          .requested_mask = text_or_empty(parsed->requested_mask),
                          .family = text_or_empty(parsed->net_family)};
}

bool apparmor_is_active() {
    static const bool active = libapparmor() && STACKRIG_APPARMOR(aa_is_enabled)() == 1;
    return active;
}

std::string why_no_apparmor() {
    const bool enabled = read_setting("/sys/module/apparmor/parameters/enabled") == "Y";
    return enabled && !libapparmor() ? "this host has AppArmor, but not the package libapparmor1"
                                     : "AppArmor is not active on this host";
}

void take_profile_at_exec(const std::string& name) {
    if (!apparmor_is_active() || STACKRIG_APPARMOR(aa_change_onexec)(name.c_str()) != 0) {
        throw_errno("take on the profile " + name);
    }
}

bool take_pending_profile() {
    const AppArmorLabel label =
        split_apparmor_label(read_setting("/proc/thread-self/attr/apparmor/exec"));
    return label.profiles.empty() ||
           STACKRIG_APPARMOR(aa_change_profile)(join(label.profiles, "//&").c_str()) == 0;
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
    if (!apparmor_profile_is_loaded(name)) {
        return;
    }
    aa_kernel_interface* opened = nullptr;
    if (STACKRIG_APPARMOR(aa_kernel_interface_new)(&opened, nullptr, nullptr) != 0) {
        throw_errno("open " + apparmor_folder.string());
    }
    const std::unique_ptr<aa_kernel_interface, void (*)(aa_kernel_interface*)> kernel(
        opened, STACKRIG_APPARMOR(aa_kernel_interface_unref));
    if (STACKRIG_APPARMOR(aa_kernel_interface_remove_policy)(kernel.get(), name.c_str()) != 0) {
        throw_errno("unload the profile " + name);
    }
}

std::string selinux_type(const std::string& context) {
    // A policy file is also loaded on hosts that only send it elsewhere, or skip this layer.
    if (!libselinux()) {
        const Strings fields = split(context, ":");
        return fields.size() < 3 ? "" : fields[2];
    }
    const std::unique_ptr<context_s_t, void (*)(context_t)> parsed(
        STACKRIG_SELINUX(context_new)(context.c_str()), STACKRIG_SELINUX(context_free));
    return parsed ? text_or_empty(STACKRIG_SELINUX(context_type_get)(parsed.get())) : "";
}

bool selinux_is_active() {
    // Until a policy is loaded, every process has the bare label "kernel".
    static const bool active = libselinux() && STACKRIG_SELINUX(is_selinux_enabled)() == 1 &&
                               contains(read_or_empty("/proc/self/attr/current"), ":");
    return active;
}

bool selinux_is_enforcing() {
    return selinux_is_active() && STACKRIG_SELINUX(security_getenforce)() == 1;
}

bool selinux_context_is_valid(const std::string& context) {
    return selinux_is_active() &&
           STACKRIG_SELINUX(security_check_context_raw)(context.c_str()) == 0;
}

void take_context_at_exec(const std::string& context) {
    if (!selinux_is_active() || STACKRIG_SELINUX(setexeccon_raw)(context.c_str()) != 0) {
        throw_errno("take on the context " + context);
    }
}

std::optional<bool> selinux_holds(const std::string& context) {
    const security_class_t security = STACKRIG_SELINUX(string_to_security_class)("security");
    const access_vector_t setenforce = STACKRIG_SELINUX(string_to_av_perm)(security, "setenforce");
    av_decision decision{};
    if (STACKRIG_SELINUX(security_compute_av_flags_raw)(context.c_str(),
                                                        "system_u:object_r:security_t:s0", security,
                                                        setenforce, &decision) != 0) {
        return std::nullopt;
    }
    return (decision.flags & SELINUX_AVD_FLAGS_PERMISSIVE) == 0 &&
           (decision.allowed & setenforce) == 0;
}

bool selinux_module_is_installed(const std::string& name) {
    return has(split(run_or_throw({{"semodule", "--list-modules=full"}}, relink_time)), name);
}

void install_selinux_module(const std::string& file) {
    // semodule runs in a domain of its own, which may map little but the files of its store.
    label_like(file, "/var/lib/selinux");
    run_or_throw({{"semodule", "--install", file}}, relink_time);
}

void remove_selinux_module(const std::string& name) {
    // An install that was cut short may have reached the kernel and not the store.
    run_or_throw({selinux_module_is_installed(name) ? Strings{"semodule", "--remove", name}
                                                    : Strings{"semodule", "--build"}},
                 relink_time);
}

} // namespace stackrig
