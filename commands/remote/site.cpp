#include "commands/remote/site.hpp"

#include "lab/image.hpp"
#include "lab/vm.hpp"

namespace stackrig {
namespace {

class OtherHost final : public Site {
public:
    explicit OtherHost(std::string name) : name_(std::move(name)) {}

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] Strings flags() const override { return {"--host=" + name_}; }
    [[nodiscard]] std::unique_ptr<Remote> connect(const Plan& /*plan*/) const override {
        return std::make_unique<SshHost>(name_);
    }
    void sign(HostRecord& host) const override { host.name = name_; }

private:
    std::string name_;
};

class Lab final : public Site {
public:
    Lab(LabSystem system, bool is_one_of_several)
        : system_(std::move(system)), is_one_of_several_(is_one_of_several) {}

    [[nodiscard]] std::string name() const override { return system_.name(); }

    [[nodiscard]] Strings flags() const override {
        Strings flags;
        if (system_.is_own_image()) {
            flags.push_back("--lab-image=" + system_.image.string());
        } else if (system_.suite != default_suite) {
            flags.push_back("--lab-suite=" + system_.suite);
        }
        for (const std::string& name : system_.software.package_names) {
            flags.push_back("--lab-package=" + name);
        }
        for (const fs::path& file : system_.software.package_files) {
            flags.push_back("--lab-package=" + file.string());
        }
        for (const SetupScript& script : system_.software.scripts) {
            if (!script.of_engine) {
                flags.push_back("--lab-setup=" + script.file.string());
            }
        }
        return flags;
    }

    [[nodiscard]] std::string identity() const override { return top_folder(system_).filename(); }

    /// Of a suite, the SELinux boot supplies that column, and the AppArmor boot the rest. MicroVMs
    /// get a lab of their own, since it is a slower one.
    [[nodiscard]] std::vector<Plan> parts_of(const Plan& plan) const override {
        std::vector<Plan> parts;
        for (const bool kvm : {false, true}) {
            for (const bool selinux : {false, true}) {
                const auto is_for_boot = [&](LayerId layer) {
                    return (layer == LayerId::selinux && !system_.is_own_image()) == selinux;
                };
                Plan part = part_of(plan, is_for_boot,
                                    [&](const Engine& each) { return each.needs_kvm == kvm; });
                // One layer is no stack, and the other boot has all the rest.
                part.request.stacks = plan.request.stacks && (!selinux || plan.layers.size() == 1);
                if (!part.layers.empty() && !part.engines.empty()) {
                    parts.push_back(part);
                }
            }
        }
        return parts;
    }

    [[nodiscard]] std::size_t machines_at_once() const override { return room_for_labs(); }

    /// SELinux's boot if the plan has that LSM alone, and else AppArmor's.
    [[nodiscard]] std::unique_ptr<Remote> connect(const Plan& plan) const override {
        const bool selinux =
            has(plan.layers, LayerId::selinux) && !has(plan.layers, LayerId::apparmor);
        auto vm = std::make_unique<Vm>(system_, selinux ? Boot::selinux : Boot::apparmor);
        if (std::ranges::any_of(plan.engines,
                                [](const auto& each) { return each.engine.needs_kvm; })) {
            vm->expect_guests();
        }
        return vm;
    }

    void sign(HostRecord& host) const override {
        host.lab = has_kvm() ? "kvm" : "emulated";
        if (is_one_of_several_) {
            host.name = replace_all(host.name, "lab/", system_.suite + "/");
        }
    }

private:
    LabSystem system_;
    bool is_one_of_several_;
};

} // namespace

Sites other_hosts(const Strings& hosts) {
    return mapped(hosts, [](const std::string& host) -> std::unique_ptr<Site> {
        return std::make_unique<OtherHost>(host);
    });
}

Sites labs(const std::vector<LabSystem>& systems) {
    return mapped(systems, [&](const LabSystem& system) -> std::unique_ptr<Site> {
        return std::make_unique<Lab>(system, systems.size() > 1);
    });
}

} // namespace stackrig
