#include "trials/host_record.hpp"

#include "host/cgroups.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/systemd.hpp"
#include "layers/layer.hpp"
#include "policies/export.hpp"

#include <algorithm>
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

PolicyRecord policy_record(const Policy& policy) {
    const LsmSource* source = source_of(policy.rule);
    // A daemon's other settings may hold passwords.
    if (policy.layer() == LayerId::settings && policy.origin.form == Origin::Form::daemon_json) {
        return {policy.layer(), policy.name, layer(policy.layer()).describe(policy.rule),
                sha256(policy_table(policy.rule))};
    }
    return {.layer = policy.layer(),
            .name = policy.name,
            .text = policy_table(policy.rule),
            .source = source == nullptr ? "" : sha256(source->text)};
}

} // namespace stackrig
