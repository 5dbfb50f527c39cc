#pragma once

#include "host/command.hpp"
#include "host/identity.hpp"
#include "runners/placement.hpp"

#include <memory>

namespace stackrig {

/// A command to start under some rules.
struct LaunchPlan {
    /// Names its unit or its cgroup.
    std::string id;
    Command command;
    Streams streams;
    std::vector<Rule> rules = {};
    /// An operator's own lines, for a unit to read after the rules.
    Strings lines = {};
    /// How long it may outlive a rig that has died.
    Milliseconds lifetime = {};
    /// A folder of the launch's own.
    fs::path scratch = {};
    /// If set, called with the process before it execs. It then has no standard input.
    std::function<void(pid_t)> before_exec = {};
    /// It becomes this user after the rules that need root, so that no wrapper comes between.
    std::optional<Account> user = {};
    /// If set, launches with this ID share one pids limit: a cgroup, or a slice that the caller
    /// makes.
    std::string group_id = {};
};

struct Ending {
    Exit exit;
    /// Why the runner failed before the command's exec, which is never the engine's fault.
    Expected<> set_up = {};
    /// Why the kernel refused the exec itself. Under a layer, that is a break like any other.
    Expected<> executed = {};
};

/// A launch under way. Destroying it kills what it can reach.
class Running : Uncopyable {
public:
    virtual ~Running() = default;

    /// Never waits. The command's other processes may live on after it has ended.
    virtual std::optional<Ending> ending() = 0;
    /// Readable when `ending` is worth asking again.
    [[nodiscard]] virtual int fd() const = 0;
    /// The rig's own processes from which the launch descends.
    [[nodiscard]] virtual std::vector<pid_t> keepers() const { return {}; }
};

std::unique_ptr<Running> launch_directly(const LaunchPlan& launch);
std::unique_ptr<Running> launch_as_unit(const LaunchPlan& launch);

} // namespace stackrig
