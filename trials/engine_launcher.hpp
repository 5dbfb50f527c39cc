#pragma once

#include "trials/application_runner.hpp"
#include "trials/sandbox.hpp"
#include "trials/target.hpp"

namespace stackrig {

/// Launches one engine on this host, and first brings about all that a launch needs.
class EngineLauncher {
public:
    EngineLauncher(Rig& rig, const Engine& engine) : rig_(rig), engine_(engine) {}

    /// Call it once, before any launch. A refusal has the fix.
    Expected<> make_ready();
    Attempt launch(const LaunchRequest& request);
    Attempt run_canary(Runner launcher);
    /// The engine's default config.json, if it takes one.
    [[nodiscard]] const std::string& oci_spec() const { return oci_spec_; }

    [[nodiscard]] Finding application_test() const { return application_.test(); }

private:
    /// For a user's own service.
    Expected<> reach_users_manager();
    Expected<> begin_run();
    Expected<> read_oci_spec();
    Expected<> provide_image();
    Expected<> load_archive(const fs::path& archive);

    Rig& rig_;
    const Engine& engine_;
    ApplicationRunner application_{rig_, engine_};
    std::string oci_spec_;
    /// The host's generation when the engine last ran.
    int generation_ = -1;
    bool image_journalled_ = false;
};

} // namespace stackrig
