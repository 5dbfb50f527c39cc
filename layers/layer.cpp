#include "layers/layer.hpp"

namespace stackrig {

const Layer& layer(LayerId id) {
    static const std::array<const Layer*, std::variant_size_v<Rule>> layers{
        &seccomp_layer(),  &apparmor_layer(),     &selinux_layer(),  &user_ns_layer(),
        &cap_drop_layer(), &no_new_privs_layer(), &pids_max_layer(), &settings_layer()};
    return *layers.at(static_cast<std::size_t>(id));
}

} // namespace stackrig
