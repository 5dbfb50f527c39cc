#include "host/files.hpp"
#include "layers/layer.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// Starts idle threads, which end with the canary.
int start_threads(std::uint64_t count) {
    pthread_attr_t small{};
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, std::size_t{128} << 10U);
    const auto idle = [](void*) -> void* {
        pause();
        return nullptr;
    };
    int error = 0;
    for (pthread_t thread{}; count > 0 && error == 0; --count) {
        error = pthread_create(&thread, &small, idle, nullptr);
    }
    pthread_attr_destroy(&small);
    return error;
}

class PidsMaxLayer final : public Layer {
public:
    [[nodiscard]] Expected<> host_supports() const override {
        return require(PidsHierarchy::of_host().has_value(),
                       "no cgroup hierarchy here has the pids controller");
    }

    bool read(const Task& task, Thread& thread) const override {
        const auto& hierarchy = PidsHierarchy::of_host();
        if (!hierarchy) {
            return false;
        }
        const auto folder = hierarchy->folder_of(read_or_empty(task.folder / "cgroup"));
        if (folder) {
            thread.pids = hierarchy->limit_on(*folder);
            thread.pids_max = thread.pids ? std::optional(thread.pids->max) : std::nullopt;
        }
        return folder.has_value();
    }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        return thread.pids_max && thread.pids_max != inherited.pids_max;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        return fmt::format("at most {} tasks", std::get<PidsMaxRule>(rule).max);
    }

    [[nodiscard]] Fit fit(const Rule& rule, const Thread& thread) const override {
        return fit_if(thread.pids_max && thread.pids_max <= std::get<PidsMaxRule>(rule).max);
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& rule) const override {
        // Beyond this, a canary that reaches the limit is no longer harmless.
        constexpr std::uint64_t most_threads = 2048;
        const std::uint64_t max = std::get<PidsMaxRule>(rule).max;
        if (max > most_threads) {
            return std::nullopt;
        }
        return ControlCall{.call = fmt::format("start {} more threads", max),
                           .make = [max] { return start_threads(max); }};
    }
};

} // namespace

const Layer& pids_max_layer() {
    static const PidsMaxLayer instance;
    return instance;
}

} // namespace stackrig
