// A drop-in for a service or a scope that the host has.
#include "engines/route_file.hpp"
#include "engines/unit_export.hpp"

#include <algorithm>

namespace stackrig {
namespace {

class UnitRoute final : public RouteKind {
public:
    explicit UnitRoute(std::string unit)
        : RouteKind({.runners = {Runner::systemd},
                     .target = PolicyTarget::engine,
                     .applied_to = AppliedTo::host,
                     .home_of = {Origin::Form::unit, Origin::Form::drop_in}}),
          unit_(std::move(unit)) {}

    // systemd starts nothing in a scope, and ignores all of its settings but those for its cgroup.
    [[nodiscard]] bool carries(LayerId layer) const override {
        return is_service() || layer == LayerId::pids_max;
    }

    [[nodiscard]] Expected<> takes(const OtherSetting& setting) const override {
        return require(is_service() || setting.is_of_the_cgroup(),
                       "a scope takes only limits on resources");
    }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return unit_can_express(placement.policy);
    }

    [[nodiscard]] std::optional<std::string>
    confined_unit(const std::string& /*sandbox_id*/) const override {
        return unit_;
    }

    [[nodiscard]] bool shares_limits() const override { return is_service(); }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        UnitPart part;
        for (const Placement& placement : placed) {
            part.add(placement);
        }
        // Under /run it is gone after a reboot, and by this name it is read after the unit's
        // others.
        const std::string text = drop_in_text(unit_, part);
        change.files.push_back(
            {host.services.runtime_directory() / (unit_ + ".d/zz-stackrig.conf"), text, text});
        change.reloads_units = true;
        if (is_service()) {
            add_once(change.restarts, unit_);
        }
        for (const std::string& unit : placed.front().route.then_restart) {
            std::erase(change.restarts, unit);
            change.restarts.push_back(unit);
        }
    }

    [[nodiscard]] std::vector<FileContent> deployment_files(const Stack& placed,
                                                            const fs::path& folder) const override {
        return {{folder / (unit_ + ".conf"), drop_in_text(unit_, {rules_in(placed)}),
                 "a drop-in for " + unit_}};
    }

private:
    [[nodiscard]] bool is_service() const { return unit_.ends_with(".service"); }

    std::string unit_;
};

Route read_unit_route(const Node& table, const Engine& /*engine*/) {
    Route route = unit_route(read_unit(table.at("unit")));
    if (const Node* others = table.find("then-restart")) {
        std::ranges::transform(others->list(), std::back_inserter(route.then_restart), read_unit);
    }
    return route;
}

} // namespace

Route unit_route(const std::string& unit) {
    return {.name = unit, .kind = std::make_shared<UnitRoute>(unit), .unit = unit};
}

RouteFormat unit_route_format() {
    return {"unit", {"unit", "then-restart"}, read_unit_route};
}

} // namespace stackrig
