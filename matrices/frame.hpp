#pragma once

#include "host/text.hpp"

namespace stackrig {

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
