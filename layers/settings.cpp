#include "layers/layer.hpp"

namespace stackrig {
namespace {

/// The rest of an operator's file. A thread shows nothing of it that the rig knows how to read, so
/// its trial rests on the word of systemd or the daemon, and on where the engine process runs.
class SettingsLayer final : public Layer {
public:
    bool read(const Task& /*task*/, Thread& /*thread*/) const override { return true; }

    [[nodiscard]] bool applied(const Posture& /*thread*/,
                               const Posture& /*inherited*/) const override {
        return false;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        return join(distinct(std::get<SettingsRule>(rule).settings, &OtherSetting::key), ", ");
    }

    [[nodiscard]] Fit fit(const Rule& /*rule*/, const Thread& /*thread*/) const override {
        return Fit::satisfies;
    }

    [[nodiscard]] bool adds(const Rule& /*rule*/, const Thread& /*thread*/,
                            const Threads& /*baseline*/) const override {
        return true;
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& /*rule*/) const override {
        return std::nullopt;
    }
};

} // namespace

bool OtherSetting::is_of_the_cgroup() const {
    static const Strings starts = split(
        "CPUQuota CPUWeight Allowed MemoryM MemoryHigh MemoryLow MemorySwap MemoryZSwap Tasks "
        "IOWeight IODevice IORead IOWrite IPAddress IPIngress IPEgress Device SocketBind "
        "RestrictNetworkInterfaces BindNetworkInterface CPUSetPartition");
    return starts_with_any(key, starts);
}

const Layer& settings_layer() {
    static const SettingsLayer instance;
    return instance;
}

} // namespace stackrig
