// A drop-in for a service, a scope or a slice that the host has.
#include "engines/route_file.hpp"
#include "engines/unit_export.hpp"
#include "host/files.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// An operator's file replaces an installed one of its name. A part of it must not, or trying one
/// layer would take the installed file's other layers away. So a part is read just after that file.
std::string name_suffix(const DropIns& drop_ins, const Stack& placed) {
    const bool whole = std::ranges::all_of(drop_ins.layers, [&](LayerId layer) {
        return std::ranges::any_of(placed, [&](const Placement& each) {
            return each.policy.layer() == layer &&
                   each.policy.origin.drop_ins.names == drop_ins.names;
        });
    });
    return whole ? "" : ".part.conf";
}

/// Sorts the lines of an operator's policy into the files that they came from.
void add_to_own_files(const Policy& policy, const std::string& suffix,
                      std::map<std::string, UnitPart>& files) {
    const DropIns& drop_ins = policy.origin.drop_ins;
    // Even a file that gives no line replaces the installed one.
    for (const std::string& name : suffix.empty() ? drop_ins.names : Strings{}) {
        files.try_emplace(name);
    }
    if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        for (const OtherSetting& each : others->settings) {
            files[(each.drop_in.empty() ? drop_ins.names.back() : each.drop_in) + suffix]
                .lines.push_back(each.text());
        }
    } else if (policy.origin.lines.empty()) {
        // A search has put a rule of its own in the place of the lines.
        files[drop_ins.of_lines.back() + suffix].rules.push_back(policy.rule);
    } else {
        for (std::size_t i = 0; i < policy.origin.lines.size(); ++i) {
            files[drop_ins.of_lines.at(i) + suffix].lines.push_back(policy.origin.lines[i]);
        }
    }
}

class UnitRoute final : public RouteKind {
public:
    explicit UnitRoute(std::string unit)
        : RouteKind({.runners = {Runner::systemd},
                     .target = PolicyTarget::engine,
                     .applied_to = AppliedTo::host,
                     .home_of = {Origin::Form::unit, Origin::Form::drop_in}}),
          unit_(std::move(unit)) {}

    // systemd starts nothing in a scope or a slice, and takes only the settings of its cgroup.
    [[nodiscard]] bool carries(LayerId layer) const override {
        return is_service() || layer == LayerId::pids_max;
    }

    [[nodiscard]] Expected<> takes(const OtherSetting& setting) const override {
        return require(is_service() || setting.is_of_the_cgroup(),
                       "a scope or a slice takes only limits on resources");
    }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return unit_can_express(placement.policy);
    }

    [[nodiscard]] std::optional<std::string>
    confined_unit(const std::string& /*sandbox_id*/) const override {
        return unit_;
    }

    [[nodiscard]] bool shares_limits() const override { return !unit_.ends_with(".scope"); }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        UnitPart translated;
        std::map<std::string, UnitPart> own_files;
        for (const Placement& placement : placed) {
            const DropIns& drop_ins = placement.policy.origin.drop_ins;
            if (drop_ins.names.empty()) {
                translated.add(placement);
            } else {
                add_to_own_files(placement.policy, name_suffix(drop_ins, placed), own_files);
            }
        }
        const UnitDirectories directories = host.services.directories();
        const auto write = [&](const fs::path& directory, const std::string& name,
                               const UnitPart& part) {
            const std::string text = drop_in_text(unit_, part);
            change.files.push_back({directory / (unit_ + ".d") / name, text, text});
            if (contains(text, "\nTasksMax=")) {
                add_once(change.limited, unit_);
            }
        };
        for (const auto& [name, part] : own_files) {
            write(directories.overriding, name, part);
            for (const fs::path& directory : directories.above_etc) {
                if (const fs::path rival = directory / (unit_ + ".d") / name; is_present(rival)) {
                    change.allowed =
                        because(fmt::format("systemd would read {} in the place of a file of that "
                                            "name under /etc; rename your file",
                                            rival.string()));
                }
            }
        }
        if (!translated.rules.empty() || !translated.lines.empty()) {
            // By this name it is read after the unit's others.
            write(directories.runtime, "zz-stackrig.conf", translated);
        }
        change.reloads_units = true;
        if (is_service()) {
            add_once(change.restarts, unit_);
        }
        for (const std::string& unit : placed.front().route.then_restart) {
            std::erase(change.restarts, unit);
            change.restarts.push_back(unit);
        }
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        return {{folder / (unit_ + ".conf"), commented_drop_in(unit_, placed),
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
