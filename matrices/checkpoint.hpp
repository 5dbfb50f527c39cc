#pragma once

#include "matrices/frame.hpp"
#include "matrices/plan.hpp"

namespace stackrig {

/// The decided trials of a run, written down as they end, so that --resume need not repeat them.
/// Forked jobs may share it.
class Checkpoint {
public:
    /// `place` tells one host's from another's. Without --resume, it starts empty.
    Checkpoint(const Plan& plan, const std::string& place);

    [[nodiscard]] std::optional<Trial> recall(const Engine& engine,
                                              const Placement& placement) const;
    void note(const Engine& engine, const Placement& placement, const Trial& trial) const;
    /// Strikes out the trials of an engine that has proved flaky.
    void retract(const Engine& engine) const;

    /// Empty if the cache cannot be written.
    [[nodiscard]] const fs::path& file() const { return file_; }
    /// For the output of a rig on another host, in which its trials come before its results.
    [[nodiscard]] int fd() const { return fd_.get(); }
    /// What has come to `fd` since the last call.
    std::string take_output();
    /// Call it once the run is whole.
    void discard() const;

private:
    void read(const fs::path& file);
    [[nodiscard]] std::string key_for(const Engine& engine, const Placement& placement) const;
    void write(const Frame& frame) const;

    std::string run_;
    fs::path file_;
    Fd fd_;
    std::size_t taken_ = 0;
    /// By engine and key.
    std::map<std::string, std::map<std::string, Trial>> known_;
};

} // namespace stackrig
