#include "engines/route_file.hpp"

#include "engines/engine_commands.hpp"

#include <algorithm>

namespace stackrig {

Route read_route(const Node& table, const Engine& engine) {
#define STACKRIG_FORMAT(name) name##_route_format(),
    static const std::vector<RouteFormat> formats{STACKRIG_ROUTE_KINDS(STACKRIG_FORMAT)};
#undef STACKRIG_FORMAT
    const Strings common{"name", "kind", "last-resort"};
    Strings kinds;
    Strings any_keys = common;
    for (const RouteFormat& format : formats) {
        kinds.push_back(format.kind);
        for (const std::string& key : format.keys) {
            add_once(any_keys, key);
        }
    }
    // A misspelt `kind` is an unknown key before it is a missing one.
    table.allow_keys(any_keys);
    const RouteFormat& format = formats[table.at("kind").choice("kind of route", kinds)];
    table.allow_keys(with(common, format.keys));

    Route route = format.read(table, engine);
    route.name = table.text_or("name", route.name.empty() ? format.kind : route.name);
    route.last_resort = table.flag_at("last-resort");
    if (std::ranges::count(engine.routes, route.name, &Route::name) > 0) {
        table.fail("two routes are called '" + route.name + "'; give one another 'name'");
    }
    return route;
}

std::string read_unit(const Node& node) {
    if (!is_unit_name(node.text())) {
        node.fail("'" + node.text() +
                  "' is no unit; write a name that ends in .service, .scope or .slice");
    }
    return node.text();
}

fs::path read_config_path(const Node& table) {
    fs::path file = table.at("file").text();
    if (!file.is_absolute()) {
        table.at("file").fail("'file' is where the daemon reads it; write the whole path");
    }
    return file;
}

} // namespace stackrig
