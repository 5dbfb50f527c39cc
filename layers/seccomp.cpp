#include "host/error.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"
#include "layers/seccomp_demand.hpp"
#include "layers/seccomp_profile.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

namespace stackrig {
namespace {

Demand demand_on(const Thread& thread, const Rule& rule) {
    return Demand::of(std::get<SeccompRule>(rule), thread.capabilities.bounding);
}

/// An errno that no real call gives.
constexpr int caught_by_net = 4000;

/// Keeps one syscall from ever running, so that any call is harmless to try. A policy's filter
/// goes on after this one, and of two errors the kernel returns the later filter's.
Filter safety_net(int number) {
    return {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(number), 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | caught_by_net),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
}

class SeccompLayer final : public Layer {
public:
    [[nodiscard]] Expected<> host_supports() const override {
        return require(prctl(PR_GET_SECCOMP) >= 0, "the kernel was built without seccomp");
    }

    bool read(const Task& task, Thread& thread) const override {
        const auto mode = parse_number<int>(status_field(task.status, "Seccomp"));
        const auto count = parse_number<int>(status_field(task.status, "Seccomp_filters"));
        thread.seccomp.mode = mode.value_or(0);
        thread.seccomp.filters = count.value_or(0);
        if (count == 0) {
            thread.set_filters({});
        }
        return mode && count;
    }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        return thread.seccomp.mode == SECCOMP_MODE_STRICT ||
               thread.seccomp.filters > inherited.seccomp.filters;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        const auto& filter = std::get<SeccompRule>(rule);
        return fmt::format("{} {} ({})", filter.list == SeccompRule::List::allow ? "allow" : "deny",
                           first_few({filter.calls.begin(), filter.calls.end()}),
                           filter.profile ? "a profile" : filter.action_name());
    }

    [[nodiscard]] Fit fit(const Rule& rule, const Thread& thread) const override {
        // A count says nothing of whose filters they are.
        if (thread.seccomp.filters > 0 && !thread.filters) {
            return Fit::unknown;
        }
        const SeenFilters filters = thread.filters.value_or(SeenFilters{});
        const Demand demand = demand_on(thread, rule);
        if (!demand.can_judge(filters)) {
            return Fit::unknown;
        }
        return fit_if(!demand.empty() && demand.is_met_by(filters));
    }

    [[nodiscard]] bool adds(const Rule& rule, const Thread& thread,
                            const Threads& baseline) const override {
        if (!thread.filters) {
            // The kernel shows no filter to a reader that is filtered itself, as in a container.
            return std::ranges::all_of(baseline, [&](const Thread& old) {
                return thread.seccomp.filters > old.seccomp.filters;
            });
        }
        // Filters are compared by what they refuse: an engine's own differ from run to run, in
        // the descriptors and addresses that they check.
        SeenFilters fresh = *thread.filters;
        for (const Thread& old : baseline) {
            const auto& filters = old.filters;
            if (!filters && old.seccomp.filters > 0) {
                return false;
            }
            for (const auto& known : filters.value_or(SeenFilters{})) {
                std::erase_if(fresh,
                              [&](const auto& each) { return each->refused == known->refused; });
            }
        }
        return demand_on(thread, rule).is_met_by(fresh);
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& rule) const override {
        const Strings refused =
            names_in(Demand::of(std::get<SeccompRule>(rule), own_bounding_set()).always());
        // The canary itself needs these.
        const Strings unfit{"seccomp", "exit_group"};
        const auto call = std::ranges::find_if(host_calls(), [&](const Call& each) {
            return each.native && has(refused, each.name) && !has(unfit, each.name) &&
                   !leaves_to_a_tracer(std::get<SeccompRule>(rule), each.name);
        });
        if (call == host_calls().end()) {
            return std::nullopt;
        }
        const int number = call->number;
        return ControlCall{.call = call->name,
                           .prepare =
                               [number] {
                                   if (!install_filter(safety_net(number))) {
                                       throw_errno("load a filter");
                                   }
                               },
                           .make =
                               [number] {
                                   syscall(number, 0, 0, 0, 0, 0, 0);
                                   return errno == caught_by_net ? 0 : errno;
                               }};
    }
};

} // namespace

const Layer& seccomp_layer() {
    static const SeccompLayer instance;
    return instance;
}

} // namespace stackrig
