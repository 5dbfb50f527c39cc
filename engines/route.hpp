#pragma once

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/service_manager.hpp"
#include "layers/rule.hpp"

namespace stackrig {

/// A file that a route needs, and what it must hold.
struct FileContent {
    fs::path path;
    std::string content;
    /// What is new in it. The content is never shown: a daemon's config may hold passwords.
    std::string summary = {};
};

/// What routes add to the command of a launch.
struct Options {
    Strings prefix;
    Strings flags;
    std::vector<FileContent> files;
};

/// A value for pids.max, on a cgroup that systemd does not manage.
struct CgroupLimit {
    fs::path folder;
    std::uint64_t max;
};

/// What a stack's host-wide routes would do to the host. Working it out changes nothing.
struct HostChange {
    std::vector<FileContent> files;
    std::vector<CgroupLimit> limits;
    /// Folders that a daemon will make for itself.
    std::vector<fs::path> new_folders;
    /// A command that must pass, once the files are written, before anything restarts.
    Strings validate;
    /// If so, a daemon that does not come back has refused the edit, and no policy has broken it.
    bool edits_daemon_config = false;
    bool reloads_units = false;
    Strings restarts;
    /// The units whose tasks it limits.
    Strings limited;
    /// Why it must not be tried.
    Expected<> allowed;
};

/// What a route may consult to work out its change.
struct HostView {
    ServiceManager& services;
    /// Where profiles go.
    fs::path folder;
};

/// A line for each edit, command and restart.
Strings describe(const HostChange& change);

/// The change as files in `folder`: profiles whole, and of each edited file what is new in it.
std::vector<FileContent> files_to_merge(const HostChange& change, const fs::path& folder);

/// A daemon's config, or nothing if it has none. Throws InputError if it is read-only.
std::optional<std::string> read_editable(const fs::path& file);

enum class Runner { option, direct, systemd, daemon };

/// In the order of Runner.
inline const Strings runner_names{"option", "direct", "systemd", "daemon"};

inline const std::string& name_of(Runner runner) {
    return runner_names.at(static_cast<std::size_t>(runner));
}

/// Whom the policy on a route is meant to confine.
enum class PolicyTarget {
    /// The engine is handed the policy, for the code inside its sandbox.
    sandbox,
    /// The policy is put around the engine, which is not asked.
    engine,
};

/// Where a route's policy is put.
enum class AppliedTo {
    /// The process that the rig starts, by a runner.
    launch,
    /// The command line or the files of one sandbox.
    options,
    /// Something that others on this host share.
    host,
};

/// What holds for every route of a kind.
struct RouteTraits {
    std::vector<Runner> runners;
    PolicyTarget target;
    AppliedTo applied_to;
    /// The kinds of policy file that an operator would deploy on it. The rig's own files, and LSM
    /// policies, are at home on any route.
    std::set<Origin::Form> home_of;
};

class RouteKind;

/// A named way to the engine.
struct Route {
    std::string name;
    std::shared_ptr<const RouteKind> kind;
    /// The unit that it changes or restarts, if any.
    std::string unit = {};
    /// Services that talk to `unit`, and so restart after it.
    Strings then_restart = {};
    /// The host's file or cgroup that it edits, if any.
    fs::path file = {};
    /// Whether its options belong to a server that all sandboxes share, and so take a redeploy.
    bool redeploys = false;
    /// What it sets on the host whatever the policy, where the policy itself goes into flags.
    std::string edit = {};
    /// Whether a stack goes on it only if it is named, or if there is no other way.
    bool last_resort = false;
    /// The file in a sandbox's folder that it edits, where the engine file names one.
    std::string document = {};

    [[nodiscard]] bool wraps_launch() const;
    [[nodiscard]] bool host_wide() const;
    [[nodiscard]] PolicyTarget target() const;
};

/// One policy on one route.
struct Placement {
    Policy policy;
    Route route;
    Runner runner = Runner::direct;
};

/// What a trial applies. The baseline's is empty.
using Stack = std::vector<Placement>;

/// All that differs between kinds of route. Each kind is in one file, and is listed in
/// route_file.hpp. A `placed` argument holds the placements of one route, and is never empty.
class RouteKind : Uncopyable {
public:
    explicit RouteKind(RouteTraits traits) : traits_(std::move(traits)) {}
    virtual ~RouteKind() = default;

    [[nodiscard]] const RouteTraits& traits() const { return traits_; }

    [[nodiscard]] virtual bool carries(LayerId /*layer*/) const { return true; }
    /// Why it cannot say this policy, whose layer it carries.
    [[nodiscard]] virtual Expected<> can_express(const Placement& /*placement*/) const {
        return {};
    }
    /// Why it cannot take one of the other settings of a file that is at home on it.
    [[nodiscard]] virtual Expected<> takes(const OtherSetting& /*setting*/) const { return {}; }
    /// The unit that gets the policy, and from which the engine must descend to get it too.
    [[nodiscard]] virtual std::optional<std::string>
    confined_unit(const std::string& /*sandbox_id*/) const {
        return std::nullopt;
    }
    /// Whether all sandboxes count against one limit.
    [[nodiscard]] virtual bool shares_limits() const { return false; }

    // How it is applied. Files that these need go in `folder`.
    virtual void add_options(const Placement& /*placement*/, const Stack& /*whole*/,
                             const fs::path& /*folder*/, Options& /*options*/) const {}
    /// `files` are about to be written into the sandbox's folder.
    virtual void edit_sandbox_files(const Stack& /*placed*/,
                                    std::vector<FileContent>& /*files*/) const {}
    /// Throws InputError if a file is not one to be edited.
    virtual void add_host_change(const Stack& /*placed*/, const HostView& /*host*/,
                                 HostChange& /*change*/) const {}

    /// For a dry run: what it does that shows neither in a command nor in its host change.
    [[nodiscard]] virtual Strings describe(const Placement& /*placement*/) const { return {}; }
    /// What an operator installs. Where that is a drop-in, it comes first. `oci_spec` is the
    /// engine's default config.json, if it takes one.
    [[nodiscard]] virtual std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& oci_spec) const = 0;

private:
    RouteTraits traits_;
};

/// For a route that can switch a user namespace on, but cannot choose its map.
Expected<> check_map_is_shifted(const Placement& placement);

/// The routes that an engine has with no [[route]] to read.
Route launch_route();
Route unit_route(const std::string& unit);

/// A route that cannot carry a layer is no route for it.
bool carries(const Route& route, LayerId layer);

/// Why a route that carries the layer cannot say this policy.
Expected<> can_express(const Placement& placement);

/// Whether the route is where the policy's file would be deployed.
bool is_home(const Route& route, const Origin& origin);

/// What the user's own file says for the placement, if the route takes such a file as it is.
/// Nothing if the route must translate the rule.
std::optional<Strings> users_lines(const Placement& placement);

/// The runners that can take a route.
std::vector<Runner> runners_for(const Route& route);

/// The placements of each route, in order of the routes' names.
std::vector<Stack> by_route(const Stack& stack);

/// The stack, with what it lacks of an engine's standing placements.
Stack with_standing(Stack stack, const Stack& standing);

std::vector<Rule> rules_in(const Stack& stack);
/// The rules that a runner puts on the launch.
std::vector<Rule> launch_rules(const Stack& stack);

/// The bounding set of a launch from this process, once the rules are on it.
CapabilitySet capabilities_under(const std::vector<Rule>& rules);

/// Profiles are to be written in `folder`.
Options options_for(const Stack& stack, const fs::path& folder);

/// Puts the stack's policies into the files of one sandbox. Throws Error if one cannot be read.
void edit_sandbox_files(const Stack& stack, std::vector<FileContent>& files);

/// Profiles go in `folder`. Throws InputError if a file is not one to be edited.
HostChange host_change_for(const Stack& stack, const fs::path& folder,
                           ServiceManager& services = host_services());

} // namespace stackrig
