#pragma once

#include "trials/exposure/probe_launch.hpp"

namespace stackrig {

/// A real engine on this host.
class EngineUnderTest final : public TrialTarget {
public:
    /// `launcher` starts it when no layer is on its launch route.
    EngineUnderTest(Rig& rig, Engine engine, Runner launcher);

    [[nodiscard]] Rig& rig() const { return rig_; }
    /// Whether it can run on this host. A refusal has the fix.
    [[nodiscard]] const Expected<>& available() const { return available_; }
    [[nodiscard]] EngineRecord record() const;
    [[nodiscard]] const std::string& oci_spec() const { return launcher_.oci_spec(); }

    Expected<> can_try(const Placement& placement) override;
    const Control& control(const Policy& policy) override { return rig_.control(policy); }
    [[nodiscard]] bool was_preloaded(const Rule& rule) const override {
        return rig_.lsm().was_preloaded(rule);
    }

private:
    Attempt carry_out(const LaunchRequest& request) override { return launcher_.launch(request); }
    ProbeRun carry_out_probe(const LaunchRequest& request, const Strings& paths,
                             const ProbeRun* bare) override {
        return launch_probe(rig_, engine(), launcher_, request, paths, bare);
    }
    Expected<Thread> read_canary(Runner launcher) override {
        return launcher_.read_canary(launcher);
    }
    std::optional<Strings> stopping_would_stop() override;
    LifePlan possible_life() override { return plan_life(engine().unit); }

    Rig& rig_;
    EngineLauncher launcher_;
    Expected<> available_;
};

} // namespace stackrig
