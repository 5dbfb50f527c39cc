#pragma once

#include "host/fd.hpp"

namespace stackrig {

/// Collects what programs write to a pipe, in bounded memory: the start and the end are kept.
class Capture {
public:
    enum class Channel { pipe, socket };

    static constexpr std::size_t usual_bytes = 8192;

    explicit Capture(std::size_t kept_bytes = usual_bytes, Channel channel = Channel::pipe);

    [[nodiscard]] int writer() const { return pipe_.write.get(); }
    [[nodiscard]] int reader() const { return pipe_.read.get(); }

    /// Takes what the pipe holds now, and returns it. A flood cannot keep the caller in here.
    std::string drain();
    /// Adds text that came some other way.
    void keep(const std::string& fresh);
    [[nodiscard]] std::string text() const;

private:
    Pipe pipe_;
    std::size_t kept_;
    std::string head_;
    std::string tail_;
    std::size_t total_ = 0;
};

} // namespace stackrig
