// Running each probe in a child of its own, under a filter that may refuse any call.
#pragma once

#include "probe/report.hpp"

namespace probe {

using Body = void (*)();

class Runner {
public:
    Runner();
    Outcome run(Body body, const char* path);

private:
    enum class Pause : unsigned char { spin, sleep, signal };
    struct Ending {
        bool hung;
        int signal;
    };

    bool survives(Body body);
    Outcome run_route(Body body, const char* path, int route);
    Ending wait_for(Result child) const;
    long pause() const;

    Report* reports_ = nullptr;
    std::size_t spawned_ = 0;
    Pause pause_ = Pause::spin;
    bool may_close_ = false;
    bool may_kill_ = false;
    Result failure_{0};
};

} // namespace probe
