#pragma once

#include "host/expected.hpp"
#include "trials/sandbox.hpp"

namespace stackrig {

/// The same launch as a trial's, with no layer added.
struct Baseline {
    std::vector<Attempt> runs;
    /// What a canary has under that launch: the host's doing, not the engine's.
    Posture inherited;
    /// Why no trial can stand on it.
    Expected<> sound;
};

/// An engine under test, with what its trials share.
class EngineUnderTest {
public:
    /// `launcher` starts it when no layer is on its launch route.
    EngineUnderTest(Rig& rig, Engine engine, Runner launcher, bool reads_filters);

    [[nodiscard]] const Engine& engine() const { return engine_; }
    [[nodiscard]] Rig& rig() const { return rig_; }
    /// Why it cannot run on this host, with the fix.
    [[nodiscard]] const Expected<>& available() const { return available_; }
    /// Why the placement cannot be tried on this host, or may not be.
    Expected<> can_try(const Placement& placement);

    [[nodiscard]] Runner launcher_for(const Stack& stack) const;
    const Baseline& baseline(Runner launcher);
    /// A launch, and then a relaunch if the settings ask for one and the baseline has passed one.
    Attempt attempt(const Stack& stack, Runner launcher,
                    Capture::Channel output = Capture::Channel::pipe);
    /// A launch alone.
    Attempt launch(const Stack& stack, Runner launcher);
    /// Why no relaunch is made, though the settings ask for one and it could matter.
    [[nodiscard]] const std::optional<std::string>& no_relaunch() const { return no_relaunch_; }

    [[nodiscard]] int launches() const { return launches_; }

    /// A workload that fails now and then makes every one of the engine's trials worthless.
    void note_flaky(const std::string& why);
    [[nodiscard]] const std::optional<std::string>& flaky() const { return flaky_; }
    /// Runs each baseline once more, in case the engine has worn out meanwhile.
    void close();

    [[nodiscard]] EngineRecord record() const;

private:
    [[nodiscard]] LaunchSpec spec_for(const Stack& stack, Runner launcher) const;
    Attempt carry_out(const LaunchSpec& spec);
    Attempt await_service(const LaunchSpec& spec);
    Attempt relaunch_service(const LaunchSpec& spec);
    [[nodiscard]] bool may_relaunch(const Baseline& baseline);
    void try_relaunch(Baseline& baseline, Runner launcher);
    Expected<> make_ready();
    Expected<> read_oci_spec();
    Expected<> provide_image();
    std::optional<Posture> read_canary(Runner launcher);
    [[nodiscard]] Milliseconds timeout() const;
    [[nodiscard]] Milliseconds restart_timeout() const;

    Rig& rig_;
    Engine engine_;
    Runner launcher_;
    bool reads_filters_;
    std::string oci_spec_;
    Expected<> available_;
    std::optional<std::string> flaky_;
    std::optional<std::string> no_relaunch_;
    std::map<Runner, Baseline> baselines_;
    std::optional<Milliseconds> slowest_baseline_;
    /// The host's generation when the engine last ran.
    int generation_ = -1;
    int launches_ = 0;
    bool relaunches_ = false;
    bool image_journalled_ = false;
};

} // namespace stackrig
