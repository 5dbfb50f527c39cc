#include "matrices/host_record.hpp"

#include "host/cgroups.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/systemd.hpp"
#include "policies/export.hpp"

#include <fmt/chrono.h>

namespace stackrig {

HostRecord describe_host() {
    HostRecord host;
    host.name = host_name();
    host.os = operating_system();
    host.kernel = kernel_release();
    host.lsm = active_lsm();
    host.cgroups = cgroup_layout();
    host.systemd = Systemd::is_running() ? std::to_string(Systemd::connection().version()) : "none";
    host.stackrig = STACKRIG_VERSION;
    host.started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
    return host;
}

PolicyRecord record_of(const Policy& policy) {
    const LsmSource* source = source_of(policy.rule);
    return {.layer = name_of(policy.layer()),
            .name = policy.name,
            .text = policy_table(policy.rule),
            .source = source == nullptr ? "" : sha256(source->text)};
}

HostRecord describe_host(const Plan& plan, const std::string& command) {
    HostRecord host = describe_host();
    host.command = command;
    host.arguments = arguments_for(plan.request);
    host.workload = plan.settings.workload.or_default().command;
    for (const Policy& policy : plan.policies) {
        host.policies.push_back(record_of(policy));
    }
    return host;
}

} // namespace stackrig
