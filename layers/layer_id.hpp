#pragma once

#include "host/text.hpp"

#include <array>
#include <optional>

namespace stackrig {

/// The last is none of the seven: it stands for the rest of an operator's file, so that a stack can
/// hold that too.
enum class LayerId {
    seccomp,
    apparmor,
    selinux,
    user_ns,
    cap_drop,
    no_new_privs,
    pids_max,
    settings
};

inline constexpr std::array all_layers{LayerId::seccomp, LayerId::apparmor, LayerId::selinux,
                                       LayerId::user_ns, LayerId::cap_drop, LayerId::no_new_privs,
                                       LayerId::pids_max};

/// In the order of LayerId.
inline const Strings layer_names{"seccomp",  "apparmor",     "selinux", "user-ns",
                                 "cap-drop", "no-new-privs", "pids-max"};

inline const std::string& name_of(LayerId layer) {
    static const std::string rest = "settings";
    return layer == LayerId::settings ? rest : layer_names.at(static_cast<std::size_t>(layer));
}

inline std::optional<LayerId> layer_named(std::string_view name) {
    for (const LayerId layer : all_layers) {
        if (name_of(layer) == name) {
            return layer;
        }
    }
    return std::nullopt;
}

} // namespace stackrig
