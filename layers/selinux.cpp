
#include "host/command.hpp"
#include "host/files.hpp"
#include "host/lsm.hpp"
#include "layers/layer.hpp"

namespace stackrig {
namespace {

/// Asks the loaded policy. Nothing if it does not answer.
std::optional<bool> confines(const std::string& context) {
    const std::string type = selinux_type(context);
    if (!selinux_is_enforcing() || contains(type, "unconfined") || type == "spc_t" ||
        type == selinux_type(selinux_base_context)) {
        return false;
    }
    return selinux_holds(context);
}

/// It opens the file in a new program, since a domain is entered at exec.
ControlCall read_probe(const std::string& file) {
    return ControlCall{.call = "open " + file, .make = [file]() -> std::optional<int> {
                           // Any other status means that the shell never got as far as the file.
                           const Command shell{
                               {"/bin/sh", "-c", R"(true <"$0" && exit 40; exit 41)", file}};
                           const auto exit = run(shell).exit;
                           if (!exit || (exit->code != 40 && exit->code != 41)) {
                               return std::nullopt;
                           }
                           return exit->code == 40 ? 0 : EACCES;
                       }};
}

/// For a domain that no shell may enter, as one that is written for a single service.
ControlCall decision_probe(const std::string& file) {
    return {.call = "the kernel's decision on reading " + file, .make = [file] {
                const fs::path labels = "/proc/thread-self/attr";
                const std::string next = read_setting(labels / "exec");
                const std::string context = next.empty() ? read_setting(labels / "current") : next;
                return selinux_refuses(context, "read", file) ? EACCES : 0;
            }};
}

class SELinuxLayer final : public Layer {
public:
    [[nodiscard]] Expected<> host_supports() const override {
        if (!selinux_is_enforcing()) {
            return because(selinux_is_active() ? "SELinux is permissive on this host"
                                               : "SELinux is not active on this host");
        }
        return {};
    }

    bool read(const Task& task, Thread& thread) const override {
        if (!selinux_is_active()) {
            return false;
        }
        thread.selinux.context = read_setting(task.folder / "attr/current");
        thread.selinux.type = selinux_type(thread.selinux.context);
        const auto answer = confines(thread.selinux.context);
        thread.selinux.confines = answer.value_or(false);
        return !thread.selinux.context.empty() && answer;
    }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        return thread.selinux.confines && thread.selinux.type != inherited.selinux.type;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        return "context " + std::get<SELinuxRule>(rule).context;
    }

    [[nodiscard]] Fit fit(const Rule& rule, const Thread& thread) const override {
        // By type alone: container engines choose each sandbox's categories themselves.
        if (thread.selinux.type != selinux_type(std::get<SELinuxRule>(rule).context)) {
            return Fit::misses;
        }
        return fit_if_enforced(thread.selinux.confines);
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& rule) const override {
        const auto& domain = std::get<SELinuxRule>(rule);
        if (domain.probe.empty()) {
            return std::nullopt;
        }
        return selinux_refuses(domain.context, "entrypoint", "/bin/sh")
                   ? decision_probe(domain.probe)
                   : read_probe(domain.probe);
    }
};

} // namespace

const Layer& selinux_layer() {
    static const SELinuxLayer instance;
    return instance;
}

} // namespace stackrig
