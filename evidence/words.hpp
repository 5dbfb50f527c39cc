#pragma once

#include "layers/comparison.hpp"

namespace stackrig {

/// The words for an enum's values, in their order, as results files and views have them.
template <typename Enum>
const Strings& words_for();

#define STACKRIG_WORDS(Enum, text)                                                                 \
    template <>                                                                                    \
    inline const Strings& words_for<Enum>() {                                                      \
        static const Strings words = split(text);                                                  \
        return words;                                                                              \
    }

template <typename Enum>
const std::string& word_for(Enum value) {
    return words_for<Enum>().at(static_cast<std::size_t>(value));
}

template <typename Enum>
std::optional<Enum> value_for(const std::string& word) {
    const Strings& words = words_for<Enum>();
    const auto found = std::ranges::find(words, word);
    return found == words.end() ? std::nullopt
                                : std::optional(static_cast<Enum>(found - words.begin()));
}

STACKRIG_WORDS(LayerId, join(layer_names, " ") + " " + name_of(LayerId::settings))
STACKRIG_WORDS(Role, "engine workload helper")
STACKRIG_WORDS(Fit, "satisfies misses complains unknown")
STACKRIG_WORDS(Posture::AppArmor::Mode, "enforce kill mixed other")
STACKRIG_WORDS(
    Difference::Aspect,
    "bounding-set held-capabilities syscalls argument-checks arguments filters apparmor "
    "selinux pids-max uid gid id-map namespaces guarded-paths no-new-privs root-directory guest "
    "host-paths mount-options held-namespaces descriptors limits devices groups steps landlock "
    "umask "
    "mitigations other-facts guests-powers sandbox-probes engine-probes")
STACKRIG_WORDS(Difference::Direction, "lost gained changed unknown")

} // namespace stackrig
