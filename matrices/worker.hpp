#pragma once

#include "host/child.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// Collects evidence of a target in a process of its own, since forking launches and threads do not
/// mix.
class Worker {
public:
    using Work = std::function<std::vector<Cell>()>;

    Worker(EngineUnderTest& target, const Work& work);

    [[nodiscard]] int fd() const { return child_.process().fd(); }

    /// Gives the target the launches that were made, and returns the cells. Nothing if it still
    /// works at the deadline.
    std::optional<std::vector<Cell>> hand_in(Deadline deadline);

private:
    [[nodiscard]] int carry_out(const Work& work) const;

    EngineUnderTest& target_;
    Fd file_ = memory_file();
    Child child_;
};

} // namespace stackrig
