// The process that the rig starts, confined directly or as a transient unit.
#include "engines/route_file.hpp"
#include "engines/unit_export.hpp"
#include "layers/layer.hpp"

#include <algorithm>

namespace stackrig {
namespace {

class LaunchRoute final : public RouteKind {
public:
    LaunchRoute()
        : RouteKind({.runners = {Runner::direct, Runner::systemd},
                     .target = PolicyTarget::engine,
                     .applied_to = AppliedTo::launch,
                     .home_of = {Origin::Form::unit, Origin::Form::drop_in}}) {}

    /// It is deployed as a drop-in on the service that starts the sandboxes.
    [[nodiscard]] bool shares_limits() const override { return true; }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return placement.runner == Runner::systemd ? unit_can_express(placement.policy)
                                                   : Expected<>();
    }

    [[nodiscard]] Expected<> takes(const OtherSetting& setting) const override {
        return require(
            setting.kind != OtherSetting::Kind::runs,
            "these fit only the service that they were written for; name it with --unit");
    }

    [[nodiscard]] std::optional<std::string>
    confined_unit(const std::string& sandbox_id) const override {
        return sandbox_id + ".service";
    }

    [[nodiscard]] Strings describe(const Placement& placement) const override {
        const Policy& policy = placement.policy;
        if (placement.runner == Runner::direct) {
            return {"between fork and exec: " + layer(policy.layer()).describe(policy.rule)};
        }
        UnitPart part;
        part.add(placement);
        return {"in a transient unit: " + join(split(drop_in_text("ID.service", part), "\n"), " ")};
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        std::string summary = "a drop-in for the service that launches the engine";
        if (std::ranges::count(placed, Runner::direct, &Placement::runner) > 0) {
            summary += ". Its layers were applied directly, so `check` it where systemd runs";
        }
        return {{folder / "drop-in.conf", commented_drop_in("launch.service", placed), summary}};
    }
};

} // namespace

Route launch_route() {
    return {.name = "launch", .kind = std::make_shared<LaunchRoute>()};
}

RouteFormat launch_route_format() {
    return {"launch", {}, [](const Node&, const Engine&) { return launch_route(); }};
}

} // namespace stackrig
