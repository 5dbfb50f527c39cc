#include "trials/concurrent.hpp"

#include "host/process_tree.hpp"
#include "host/systemd.hpp"

#include <fmt/format.h>
#include <utility>

namespace stackrig {
namespace {

/// The rig has one thread, so each sandbox is started from where the one before it waits.
class SandboxGroup {
public:
    SandboxGroup(Rig& rig, LaunchSpec spec) : rig_(rig), spec_(std::move(spec)) {}

    Attempt run() {
        const Placement* limit = shared_limit();
        spec_.group_id = limit == nullptr ? "" : rig_.new_id();
        const bool in_slice = limit != nullptr && limit->runner == Runner::systemd;
        if (in_slice) {
            Systemd::connection().start_transient(
                spec_.group_id + ".slice",
                {{"TasksMax", std::get<PidsMaxRule>(limit->policy.rule).max}});
        }
        Attempt first = launch(1);
        if (in_slice) {
            Systemd::connection().discard(spec_.group_id + ".slice");
        } else if (limit != nullptr) {
            sweep(spec_.group_id);
        }
        if (failure_) {
            first.end = failure_->end;
            first.detail = failure_->detail;
        }
        first.beside = others_;
        return first;
    }

private:
    /// A limit on the launch is deployed on the one service that starts all the sandboxes.
    [[nodiscard]] const Placement* shared_limit() const {
        const auto found = std::ranges::find_if(spec_.stack, [](const Placement& each) {
            return each.route.wraps_launch() && each.policy.layer() == LayerId::pids_max;
        });
        return found == spec_.stack.end() ? nullptr : &*found;
    }

    Attempt launch(int number) {
        LaunchSpec own = spec_;
        own.relaunch = spec_.relaunch && number == 1;
        own.at_gate = [&](const std::function<void()>& release) {
            waiting_.push_back(release);
            if (number < spec_.concurrent) {
                others_.push_back(std::make_shared<const Attempt>(launch(number + 1)));
            }
            for (const auto& each : std::exchange(waiting_, {})) {
                each();
            }
        };
        Attempt attempt = run_sandbox(rig_, own);
        if (!attempt.passed() && !failure_) {
            failure_ = Attempt();
            // The route has taken the first, so a later one that cannot start has run into the
            // limit.
            const bool is_crowded_out =
                number > 1 && !spec_.group_id.empty() && attempt.end == End::rejected;
            failure_->fail(
                is_crowded_out ? End::failed : attempt.end,
                fmt::format("sandbox {} of {}: {}", number, spec_.concurrent, attempt.detail));
        }
        return attempt;
    }

    Rig& rig_;
    LaunchSpec spec_;
    std::vector<std::function<void()>> waiting_;
    std::vector<std::shared_ptr<const Attempt>> others_;
    std::optional<Attempt> failure_;
};

} // namespace

Attempt run_sandboxes(Rig& rig, const LaunchSpec& spec) {
    return spec.concurrent == 1 ? run_sandbox(rig, spec) : SandboxGroup(rig, spec).run();
}

} // namespace stackrig
