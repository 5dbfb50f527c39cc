#include "host/selinux_transition.hpp"

#include "host/library.hpp"
#include "host/lsm.hpp"

#include <fmt/format.h>
#include <selinux/selinux.h>

namespace stackrig {

Expected<> check_selinux_transition(pid_t launcher, const std::string& context,
                                    const fs::path& program) {
    if (context.empty() || !selinux_is_enforcing()) {
        return {};
    }
    static const Library library("libselinux.so.1", "libselinux1");
    const auto label = [](auto get, auto subject) {
        char* raw = nullptr;
        std::string text = get(subject, &raw) < 0 ? "" : raw;
        STACKRIG_FUNCTION(library, freecon)(raw);
        return text;
    };
    const auto refuses = [](const std::string& source, const std::string& target, const char* kind,
                            const char* access) {
        const security_class_t type = STACKRIG_FUNCTION(library, string_to_security_class)(kind);
        const access_vector_t wanted = STACKRIG_FUNCTION(library, string_to_av_perm)(type, access);
        av_decision decision{};
        return STACKRIG_FUNCTION(library, security_compute_av_flags_raw)(
                   source.c_str(), target.c_str(), type, wanted, &decision) == 0 &&
               (decision.flags & SELINUX_AVD_FLAGS_PERMISSIVE) == 0 &&
               (decision.allowed & wanted) == 0;
    };
    const std::string from = label(STACKRIG_FUNCTION(library, getpidcon_raw), launcher);
    if (from == context) {
        return {};
    }
    if (refuses(from, context, "process", "transition")) {
        return because(fmt::format("the SELinux policy allows no transition from {} to {}",
                                   selinux_type(from), selinux_type(context)));
    }
    const std::string file = label(STACKRIG_FUNCTION(library, getfilecon_raw), program.c_str());
    return require(!refuses(context, file, "file", "entrypoint"),
                   fmt::format("the SELinux policy does not make {} ({}) an entrypoint of {}",
                               program.string(), selinux_type(file), selinux_type(context)));
}

} // namespace stackrig
