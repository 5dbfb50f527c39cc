#pragma once

#include "lab/remote.hpp"
#include "lab/system.hpp"
#include "matrices/plan.hpp"

#include <memory>

namespace stackrig {

/// A lab or another host, where a copy of the rig measures.
class Site : Uncopyable {
public:
    virtual ~Site() = default;

    [[nodiscard]] virtual std::string name() const = 0;
    /// Those that choose it again, for the results.
    [[nodiscard]] virtual Strings flags() const = 0;
    /// Tells its checkpoint from another's. A launch on one system says nothing of the next.
    [[nodiscard]] virtual std::string identity() const { return name(); }
    /// The parts of a run that each need a machine of their own.
    [[nodiscard]] virtual std::vector<Plan> parts_of(const Plan& plan) const { return {plan}; }
    [[nodiscard]] virtual std::size_t machines_at_once() const { return 1; }
    [[nodiscard]] virtual std::unique_ptr<Remote> connect(const Plan& plan) const = 0;
    /// Gives a host record that was made there its name for here.
    virtual void sign(HostRecord& host) const = 0;
};

using Sites = std::vector<std::unique_ptr<Site>>;

/// Results name each host as the user did.
Sites other_hosts(const Strings& hosts);

/// Results call a boot "lab/LSM", or "SUITE/LSM" if there are several suites.
Sites labs(const std::vector<LabSystem>& systems);

} // namespace stackrig
