#include "host/unit_properties.hpp"

#include "host/command.hpp"

namespace stackrig {

UnitProperties UnitProperties::of(const std::string& unit) {
    return UnitProperties(run_or_throw({{"systemctl", "show", "--", unit}}));
}

UnitProperties::UnitProperties(std::string_view shown) {
    for (const std::string& line : split(shown, "\n")) {
        const std::size_t equals = line.find('=');
        values_[line.substr(0, equals)].push_back(line.substr(equals + 1));
    }
}

std::string UnitProperties::operator[](const std::string& name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? "" : join(found->second, " ");
}

} // namespace stackrig
