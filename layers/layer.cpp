#include "layers/layer.hpp"

#include "host/command.hpp"

namespace stackrig {

const Layer& layer(LayerId id) {
    static const std::array<const Layer*, std::variant_size_v<Rule>> layers{
        &seccomp_layer(),  &apparmor_layer(),     &selinux_layer(),  &user_ns_layer(),
        &cap_drop_layer(), &no_new_privs_layer(), &pids_max_layer(), &settings_layer()};
    return *layers.at(static_cast<std::size_t>(id));
}

std::optional<Probe> read_probe(const std::string& file) {
    if (file.empty()) {
        return std::nullopt;
    }
    return Probe{.call = "open " + file, .make = [file]() -> std::optional<int> {
                     // Any other status means that the shell never got as far as the file.
                     const Command shell{
                         {"/bin/sh", "-c", R"(true <"$0" && exit 40; exit 41)", file}};
                     const auto exit = run(shell).exit;
                     if (!exit || (exit->code != 40 && exit->code != 41)) {
                         return std::nullopt;
                     }
                     return exit->code == 40 ? 0 : EACCES;
                 }};
}

} // namespace stackrig
