#include "host/files.hpp"
#include "host/lsm.hpp"
#include "layers/layer.hpp"

#include <fcntl.h>

namespace stackrig {
namespace {

class AppArmorLayer final : public Layer {
public:
    [[nodiscard]] Expected<> host_supports() const override {
        return apparmor_is_active() ? Expected<>() : because(why_no_apparmor());
    }

    bool read(const Task& task, Thread& thread) const override {
        if (!apparmor_is_active()) {
            return false;
        }
        // attr/current belongs to whichever LSM came first.
        const std::string label = read_setting(task.folder / "attr/apparmor/current");
        thread.apparmor = {split_apparmor_label(label), label};
        return !label.empty();
    }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        return thread.apparmor.confines() && thread.apparmor != inherited.apparmor;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        return "profile " + std::get<AppArmorRule>(rule).profile;
    }

    [[nodiscard]] Fit fit(const Rule& rule, const Thread& thread) const override {
        const Posture::AppArmor& label = thread.apparmor;
        if (std::get<AppArmorRule>(rule).profile == AppArmorRule::runtimes_default) {
            return fit_if(label.enforces());
        }
        if (!has(label.profiles, std::get<AppArmorRule>(rule).profile)) {
            return Fit::misses;
        }
        // A stack's mode leaves out its unconfined members, so ours may be one of those.
        if (label.profiles.size() > 1) {
            return fit_if_enforced(apparmor_profile_enforces(std::get<AppArmorRule>(rule).profile));
        }
        return fit_if_enforced(label.enforces());
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& rule) const override {
        const std::string& file = std::get<AppArmorRule>(rule).probe;
        if (file.empty()) {
            return std::nullopt;
        }
        // A tight profile lets no shell start, so the canary takes it on without an exec.
        return ControlCall{.call = "open " + file, .make = [file]() -> std::optional<int> {
                               if (!take_pending_profile()) {
                                   return std::nullopt;
                               }
                               return Fd(open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC))
                                          ? 0
                                          : errno;
                           }};
    }
};

} // namespace

const Layer& apparmor_layer() {
    static const AppArmorLayer instance;
    return instance;
}

} // namespace stackrig
