#pragma once

#include "engines/workload.hpp"
#include "host/expected.hpp"
#include "results/results.hpp"
#include "runners/host_state.hpp"
#include "runners/lsm_loader.hpp"

namespace stackrig {

/// What the user chose, for every launch of a run.
struct TrialOptions {
    Workload workload;
    /// For one launch. If unset, it follows from how long the baseline took.
    std::optional<Milliseconds> timeout;
    fs::path rootfs;
    std::string image;
    bool allow_restart = false;
    /// Whether the user accepts a stack that takes a protection away from the engine.
    bool allow_weaker = false;
    /// Whether a setting that cannot be read back keeps a check from passing.
    bool strict = false;
    /// Whether to leave out a cell's host-wide routes once another route works.
    bool fewer_restarts = false;
    /// How many times a trial must pass.
    int repeat = 1;
    /// Whether an engine must also pass over the state that it has left, as a deployed one must.
    bool relaunch = false;
    /// How long to look for the cause of each break.
    Milliseconds cause_time{};
};

/// What the trials of one run share. All that it does to the host is in the journal.
class Rig {
public:
    Rig(Journal& journal, TrialOptions options);

    [[nodiscard]] const TrialOptions& options() const { return options_; }
    [[nodiscard]] const std::string& id() const { return id_; }
    [[nodiscard]] const fs::path& folder() const { return folder_; }
    Journal& journal() { return journal_; }
    HostState& host() { return host_; }
    LsmLoader& lsm() { return lsm_; }

    /// An ID that starts with the run's, and is no part of any other.
    [[nodiscard]] std::string new_id() const;

    /// Each is made when first asked for.
    const fs::path& rootfs();
    const fs::path& archive();
    const fs::path& kernel();
    /// The root as an initramfs, without an init.
    const fs::path& packed_root();
    /// Makes the rig's own root afresh. An engine may write to a root on its first launch alone.
    void renew_rootfs();
    /// The image that engines run: the user's by its name, or else one to import from `archive`.
    [[nodiscard]] std::string image() const;
    [[nodiscard]] bool imports_image() const;

    /// Why this host cannot enforce the policy, with the fix. It loads what the policy needs.
    Expected<> host_supports(const Policy& policy);
    /// Why a unit's other settings would not all be applied, or may not be.
    Expected<> verify_settings(const SettingsRule& rule);
    /// Whether the policy bites on this host. It is tested once.
    const Control& control(const Policy& policy);
    /// Why a service must not be restarted, going by how the run found it.
    const Expected<>& may_restart(const std::string& unit);

private:
    Journal& journal_;
    TrialOptions options_;
    std::string id_;
    fs::path folder_;
    HostState host_;
    LsmLoader lsm_;
    fs::path rootfs_;
    fs::path archive_;
    fs::path kernel_;
    fs::path packed_root_;
    std::map<std::string, Control> controls_;
    std::map<std::string, Expected<>> restartable_;
    std::map<std::string, Expected<>> objections_;
};

/// Takes the lock, runs `work`, and puts the host back whatever happens.
void with_rig(const TrialOptions& options, const std::function<void(Rig&)>& work);

} // namespace stackrig
