#pragma once

#include "trials/launch_monitor.hpp"

namespace stackrig {

/// One sandbox, as its commands know it.
struct Site {
    const Engine& engine;
    std::string id;
    fs::path folder;
    Secrets secrets;
    Values values;

    [[nodiscard]] Command command(const Template& words) const;
};

/// Takes a sandbox through the steps of its engine file, from its launch to its end.
class Driver {
public:
    Driver(Site& site, Attempt& attempt, Performance& performance, Watch& watch, bool with_filters)
        : site_(site), engine_(site.engine), attempt_(attempt), performance_(performance),
          watch_(watch), with_filters_(with_filters) {}

    /// `launch` is the one command that layers wrap.
    void drive(Launch launch, Runner runner);

private:
    void await_ready();
    bool is_ready();
    void take(const Step& step);
    /// Says what was wrong with the reply, if anything.
    std::optional<std::string> call(const HttpStep& step);
    void exec_with_input();
    void exec_in_halves();
    [[nodiscard]] Reading read(const Running* also = nullptr) const;

    Site& site_;
    const Engine& engine_;
    Attempt& attempt_;
    Performance& performance_;
    Watch& watch_;
    bool with_filters_;
    std::unique_ptr<Running> launched_;
};

} // namespace stackrig
