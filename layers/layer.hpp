#pragma once

#include "host/error.hpp"
#include "layers/thread.hpp"

#include <functional>

namespace stackrig {

/// A thread's folder in /proc, with its status file already read.
struct Task {
    fs::path folder;
    std::string status;
};

/// A harmless call that a policy forbids. A canary makes it with the policy and without.
struct ControlCall {
    std::string call;
    /// Runs in the canary before the policy is applied.
    std::function<void()> prepare = [] {};
    /// 0 or an errno; nothing if the canary did not get as far as the call.
    std::function<std::optional<int>()> make;
};

/// One of the seven. It knows how it is read and judged, and nothing of how it is applied.
class Layer : Uncopyable {
public:
    virtual ~Layer() = default;

    /// Why this host cannot enforce the layer, if it cannot.
    [[nodiscard]] virtual Expected<> host_supports() const { return {}; }
    /// Fills in the layer's part of `thread`. False if it cannot be read.
    virtual bool read(const Task& task, Thread& thread) const = 0;

    /// Whether the thread has the layer beyond what `inherited`, a canary, has from the host.
    [[nodiscard]] virtual bool applied(const Posture& thread, const Posture& inherited) const = 0;

    // Each of these takes a rule of its own layer.
    [[nodiscard]] virtual std::string describe(const Rule& rule) const = 0;
    [[nodiscard]] virtual Fit fit(const Rule& rule, const Thread& thread) const = 0;
    /// Where the baseline satisfied the rule too: can the rule itself be seen on top of it?
    [[nodiscard]] virtual bool adds(const Rule& /*rule*/, const Thread& /*thread*/,
                                    const Threads& /*baseline*/) const {
        return false;
    }
    [[nodiscard]] virtual std::optional<ControlCall> control_call(const Rule& rule) const = 0;
};

const Layer& layer(LayerId id);

/// What a thread carries of one layer.
std::string posture_text(LayerId layer, const Thread& thread);

const Layer& seccomp_layer();
const Layer& apparmor_layer();
const Layer& selinux_layer();
const Layer& user_ns_layer();
const Layer& cap_drop_layer();
const Layer& no_new_privs_layer();
const Layer& pids_max_layer();
const Layer& settings_layer();

inline Fit fit_if(bool satisfied) {
    return satisfied ? Fit::satisfies : Fit::misses;
}

/// For a thread that bears the policy's label.
inline Fit fit_if_enforced(bool enforced) {
    return enforced ? Fit::satisfies : Fit::complains;
}

} // namespace stackrig
