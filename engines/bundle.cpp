#include "engines/bundle.hpp"

#include "host/error.hpp"

#include <nlohmann/json.hpp>

namespace stackrig {

std::string oci_config(const Bundle& bundle) {
    try {
        auto config = nlohmann::ordered_json::parse(bundle.spec);
        config["root"] = {{"path", bundle.rootfs.string()}, {"readonly", true}};
        config["process"]["terminal"] = false;
        config["process"]["args"] = bundle.arguments;
        config["mounts"].push_back(
            {{"destination", "/tmp"}, {"type", "tmpfs"}, {"source", "tmpfs"}});
        return config.dump(2);
    } catch (const nlohmann::json::exception& error) {
        throw Error(std::string("cannot make a config.json: ") + error.what());
    }
}

} // namespace stackrig
