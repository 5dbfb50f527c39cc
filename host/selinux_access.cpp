
#include "host/library.hpp"
#include "host/lsm.hpp"

#include <fmt/format.h>

namespace stackrig {

namespace {

std::string label_of(auto get, auto subject) {
    char* raw = nullptr;
    std::string text = get(subject, &raw) < 0 ? "" : raw;
    STACKRIG_SELINUX(freecon)(raw);
    return text;
}

std::string file_label(const fs::path& file) {
    return label_of(STACKRIG_SELINUX(getfilecon_raw), file.c_str());
}

void set_label(const fs::path& file, const std::string& label) {
    // Root may set a label that the policy does not know, and then next to no one may use the file.
    if (selinux_context_is_valid(label)) {
        STACKRIG_SELINUX(setfilecon_raw)(file.c_str(), label.c_str());
    }
}

bool refuses(const std::string& source, const std::string& target, const char* kind,
             const char* access) {
    const security_class_t type = STACKRIG_SELINUX(string_to_security_class)(kind);
    const access_vector_t wanted = STACKRIG_SELINUX(string_to_av_perm)(type, access);
    av_decision decision{};
    return STACKRIG_SELINUX(security_compute_av_flags_raw)(source.c_str(), target.c_str(), type,
                                                           wanted, &decision) == 0 &&
           (decision.flags & SELINUX_AVD_FLAGS_PERMISSIVE) == 0 && (decision.allowed & wanted) == 0;
}

} // namespace

bool selinux_refuses(const std::string& context, const char* permission, const fs::path& file) {
    return selinux_is_enforcing() && refuses(context, file_label(file), "file", permission);
}

Expected<> check_selinux_transition(pid_t launcher, const std::string& context,
                                    const fs::path& program) {
    if (context.empty() || !selinux_is_enforcing()) {
        return {};
    }
    const std::string from = label_of(STACKRIG_SELINUX(getpidcon_raw), launcher);
    if (from == context) {
        return {};
    }
    if (refuses(from, context, "process", "transition")) {
        return because(fmt::format("the SELinux policy allows no transition from {} to {}",
                                   selinux_type(from), selinux_type(context)));
    }
    return require(!selinux_refuses(context, "entrypoint", program),
                   fmt::format("the SELinux policy does not make {} ({}) an entrypoint of {}",
                               program.string(), selinux_type(file_label(program)),
                               selinux_type(context)));
}

void label_like(const fs::path& file, const fs::path& model) {
    if (selinux_is_active()) {
        set_label(file, file_label(model));
    }
}

void label_for_systemd(const fs::path& file) {
    label_like(file, "/run/systemd");
}

void label_for_containers(const fs::path& directory) {
    if (selinux_is_active()) {
        const fs::path contexts = STACKRIG_SELINUX(selinux_lxc_contexts_path)();
        set_label(directory, container_file_label(read_or_empty(contexts)));
    }
}

std::string container_file_label(const std::string& contexts) {
    for (const std::string& line : split(contexts, "\n")) {
        if (const Strings words = split(line, " \t=\""); words.size() == 2 && words[0] == "file") {
            return words[1];
        }
    }
    return "";
}

} // namespace stackrig
