#include "policies/shipped.hpp"

#include "host/embedded.hpp"
#include "host/error.hpp"

namespace stackrig {

Strings shipped_names(const std::string& folder) {
    Strings names;
    for (const auto& [path, text] : embedded_files()) {
        if (path.starts_with(folder + "/shipped/") && path.ends_with(".toml")) {
            names.push_back(fs::path(path).stem());
        }
    }
    return names;
}

bool names_a_file(std::string_view name) {
    return name.find_first_of("/.") != std::string_view::npos;
}

Source find_source(const std::string& folder, const std::string& kind, const std::string& name) {
    if (names_a_file(name)) {
        return {.file = name, .text = read_input(name)};
    }
    const auto found = embedded_files().find(folder + "/shipped/" + name + ".toml");
    if (found == embedded_files().end()) {
        throw InputError(unknown_name(kind, name, shipped_names(folder)) +
                         " For a file of that name, write ./" + name);
    }
    return {.file = name + ".toml", .text = std::string(found->second)};
}

} // namespace stackrig
