#include "host/files.hpp"
#include "host/lsm.hpp"
#include "layers/layer.hpp"

#include <fcntl.h>

namespace stackrig {
namespace {

/// A label such as "one//&other (enforce)".
struct Label {
    explicit Label(const std::string& text) {
        const AppArmorLabel label = split_apparmor_label(text);
        profiles = label.profiles;
        enforces = label.enforces();
        mixed = label.mode == AppArmorLabel::Mode::mixed;
    }

    Strings profiles;
    bool enforces = false;
    /// Some of its profiles enforce, and the label does not say which.
    bool mixed = false;
};

class AppArmorLayer final : public Layer {
public:
    [[nodiscard]] Expected<> host_supports() const override {
        if (!apparmor_is_active()) {
            return because(why_no_apparmor());
        }
        return {};
    }

    bool read(const Task& task, Posture& thread) const override {
        if (!apparmor_is_active()) {
            return false;
        }
        // attr/current belongs to whichever LSM came first.
        thread.apparmor = trim(read_file(task.folder / "attr/apparmor/current").value_or(""));
        return !thread.apparmor.empty();
    }

    [[nodiscard]] std::string show(const Posture& thread) const override { return thread.apparmor; }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        const Label label(thread.apparmor);
        return (label.enforces || label.mixed) && thread.apparmor != inherited.apparmor;
    }

    [[nodiscard]] std::optional<std::string> loosened(const Posture& before,
                                                      const Posture& after) const override {
        const Label old(before.apparmor);
        for (const std::string& profile : old.enforces ? old.profiles : Strings{}) {
            if (!has(Label(after.apparmor).profiles, profile)) {
                return "it replaces the profile " + profile;
            }
        }
        return std::nullopt;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        return "profile " + std::get<AppArmorRule>(rule).profile;
    }

    [[nodiscard]] Fit fit(const Rule& rule, const Posture& thread) const override {
        const Label label(thread.apparmor);
        if (!has(label.profiles, std::get<AppArmorRule>(rule).profile)) {
            return Fit::misses;
        }
        // A stack's mode leaves out its unconfined members, so ours may be one of those.
        if (label.profiles.size() > 1) {
            return fit_if_enforced(apparmor_profile_enforces(std::get<AppArmorRule>(rule).profile));
        }
        return fit_if_enforced(label.enforces);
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
