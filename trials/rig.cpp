#include "trials/rig.hpp"

#include "host/cgroups.hpp"
#include "host/event_log.hpp"
#include "host/hash.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"
#include "host/systemd.hpp"
#include "layers/layer.hpp"
#include "policies/policy_file.hpp"
#include "trials/placement_facts.hpp"

#include <algorithm>
#include <fmt/chrono.h>
#include <sys/stat.h>

namespace stackrig {
namespace {

/// A clean-up that has failed in the lab would fail on the user's own host too.
bool may_tell_of_a_fault(const Journal& journal) {
    const std::vector<undo::Step> steps = journal.readable_steps();
    return steps.size() < journal.entries().size() ||
           std::ranges::any_of(
               steps,
               [](const undo::Step& step) {
                   const auto* clean_up = std::get_if<undo::CleanUp>(&step);
                   return clean_up != nullptr && clean_up->must_pass;
               });
}

} // namespace

Rig::Rig(Journal& journal, TrialOptions options)
    : journal_(journal), options_(std::move(options)), id_("stackrig-" + random_hex(8)),
      folder_(state_directory() / id_) {
    journal_.record(undo::RemoveTree{folder_});
    journal_.record(undo::Sweep{id_});
    fs::create_directory(folder_);
    // A shifted root must pass through, and no one may list the sandboxes' IDs.
    fs::permissions(folder_, fs::perms{0711});
}

std::string Rig::new_id() const {
    return id_ + "-" + random_hex(8);
}

const Control& Rig::control(const Policy& policy) {
    const auto [entry, fresh] = controls_.try_emplace(policy_table(policy.rule));
    if (fresh) {
        entry->second = run_control(policy.rule, new_id());
    }
    return entry->second;
}

void with_rig(const TrialOptions& options, const std::function<void(Rig&)>& work) {
    require_root("applying layers, and reading other processes,");
    // Sandboxes that run as someone else must be able to read what the rig makes for them.
    const mode_t users_mask = umask(022);
    Journal journal;
    journal.require_finished();
    // Before any job forks, so that they all share one log.
    std::ignore = watch_host();
    std::exception_ptr failure;
    try {
        Rig rig(journal, options);
        work(rig);
    } catch (...) {
        failure = std::current_exception();
    }
    umask(users_mask);
    if (!options.is_throwaway || may_tell_of_a_fault(journal)) {
        progress("putting the host back");
        journal.replay();
    }
    clear_progress();
    if (failure) {
        std::rethrow_exception(failure);
    }
}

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
