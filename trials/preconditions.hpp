#pragma once

#include "host/identity.hpp"
#include "runners/host_state.hpp"
#include "trials/launch_request.hpp"

namespace stackrig {

inline const std::string needs_consent = "; allow that with --allow-restart, or " + use_lab();

/// Decides whether this host can take a placement, and whether the rig may put it there.
class Preconditions {
public:
    Preconditions(const TrialOptions& options, const HostState& host, LsmLoader& lsm,
                  std::string id, fs::path folder)
        : options_(options), host_(host), lsm_(lsm), id_(std::move(id)),
          folder_(std::move(folder)) {}

    /// A refusal has the fix. It loads what the policy needs.
    Expected<> can_try(const Engine& engine, const Placement& placement);
    /// It goes by how the run found the service.
    const Expected<>& may_restart(const std::string& unit);

private:
    Expected<> host_supports(const Policy& policy);
    /// Whether this host's systemd reads an operator's lines as the rig has.
    Expected<> systemd_takes(const Policy& policy);
    /// Whether systemd would apply all of a unit's other settings, and may.
    Expected<> verify_settings(const SettingsRule& rule);

    const TrialOptions& options_;
    const HostState& host_;
    LsmLoader& lsm_;
    std::string id_;
    fs::path folder_;
    std::map<std::string, Expected<>> restartable_;
    std::map<std::string, Expected<>> objections_;
};

} // namespace stackrig
