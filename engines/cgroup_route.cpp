// A limit on a cgroup that the engine makes for its sandboxes, outside systemd's units.
#include "engines/route_file.hpp"
#include "host/cgroups.hpp"
#include "host/files.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

class CgroupRoute final : public RouteKind {
public:
    CgroupRoute()
        : RouteKind({.runners = {Runner::direct},
                     .target = PolicyTarget::engine,
                     .applied_to = AppliedTo::host,
                     .home_of = {}}) {}

    [[nodiscard]] bool carries(LayerId layer) const override { return layer == LayerId::pids_max; }

    [[nodiscard]] bool shares_limits() const override { return true; }

    void add_host_change(const Stack& placed, const HostView& /*host*/,
                         HostChange& change) const override {
        CgroupLimit limit = limit_for(placed.front());
        const auto number = [&](const char* file) {
            return parse_number<std::uint64_t>(read_setting(limit.folder / file));
        };
        // Other sandboxes may depend on a lower limit that is there already.
        limit.max = std::min(limit.max, number("pids.max").value_or(limit.max));
        if (const std::uint64_t tasks = number("pids.current").value_or(0); tasks >= limit.max) {
            change.allowed = because(fmt::format("{} holds {} tasks already, which the limit would "
                                                 "starve; stop them, or try a higher one",
                                                 limit.folder.string(), tasks));
        }
        change.limits.push_back(limit);
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        const auto [cgroup, max] = limit_for(placed.front());
        return {{folder / "limit.sh",
                 fmt::format("mkdir -p {0} && echo {1} >{0}/pids.max\n",
                             shell_quote(cgroup.string()), max),
                 "to run at each boot, before the engine starts"}};
    }

private:
    static CgroupLimit limit_for(const Placement& placement) {
        const auto& hierarchy = PidsHierarchy::of_host();
        return {(hierarchy ? hierarchy->top() : "/sys/fs/cgroup") /
                    placement.route.file.relative_path(),
                std::get<PidsMaxRule>(placement.policy.rule).max};
    }
};

Route read_cgroup_route(const Node& table, const Engine& /*engine*/) {
    const Node& node = table.at("cgroup");
    const Strings parts = split(node.text(), "/");
    if (!node.text().starts_with('/') || parts.empty() || has(parts, "..") || has(parts, ".") ||
        join(parts, "/").starts_with("sys/fs/cgroup") || contains(node.text(), "{")) {
        node.fail("'" + node.text() +
                  "' is no cgroup below the top one; write it as /proc/PID/cgroup does, as in "
                  "\"/sandboxes\"");
    }
    if (parts.back().ends_with(".slice") || parts.back().ends_with(".scope") ||
        parts.back().ends_with(".service")) {
        node.fail("systemd manages that cgroup, and would take a limit off again; write kind = "
                  "\"unit\" and unit = \"" +
                  parts.back() + "\"");
    }
    return {.name = {}, .kind = std::make_shared<CgroupRoute>(), .file = "/" + join(parts, "/")};
}

} // namespace

RouteFormat cgroup_route_format() {
    return {"cgroup", {"cgroup"}, read_cgroup_route};
}

} // namespace stackrig
