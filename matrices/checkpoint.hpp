#pragma once

#include "host/files.hpp"
#include "host/text.hpp"
#include "matrices/plan.hpp"
#include "trials/target.hpp"

namespace stackrig {

/// The evidence of a run, written down launch by launch, so that --resume need not repeat it.
/// Forked jobs may share it.
class Checkpoint {
public:
    /// `place` tells one host's from another's. Without --resume, it starts empty.
    Checkpoint(const Plan& plan, const std::string& place);

    /// Gives the target the launches that it had made, and logs those to come.
    void attach(TrialTarget& target) const;

    [[nodiscard]] bool has_launches() const { return !known_.empty(); }

    /// Empty if the cache cannot be written.
    [[nodiscard]] const fs::path& file() const { return file_; }

    /// For the output of a rig on another host, in which its launches come before its results.
    [[nodiscard]] int fd() const { return fd_.get(); }

    /// What has come to `fd` since the last call.
    std::string take_output();

    /// Call it once the run is whole.
    void discard() const;

private:
    void read(const fs::path& file);

    std::string run_;
    fs::path file_;
    Fd fd_;
    std::size_t taken_ = 0;
    /// By a hash of the engine, its programs and the run's files.
    std::map<std::string, std::vector<Launch>> known_;
};

/// Under --resume, it says whether anything was left to go on from.
void announce_resuming(const Plan& plan, bool has_launches);

/// One record in a checkpoint, or in the output of a rig on another host. Each is a line of its own
/// in a JSON text sequence (RFC 7464), so a login's greeting or a record that was cut off spoils no
/// other.
struct Frame {
    enum class Kind {
        /// `text` is a part of a run, with a launch of the engine that `key` identifies.
        launch,
        results,
        /// `text` is what a dry run prints.
        dry_run,
        /// `text` says what could not be put back.
        undo_failure,
    };
    Kind kind = Kind::results;
    std::string text = {};

    std::string key = {};
};

std::string framed(const Frame& frame);

/// Nothing if the line is not a whole frame.
std::optional<Frame> parse_frame(std::string_view line);

/// The text of the last frame of that kind.
std::optional<std::string> framed_text(std::string_view output, Frame::Kind kind);

} // namespace stackrig
