#pragma once

#include "engines/engine_file.hpp"
#include "runners/host_state.hpp"
#include "tests/support/fake_services.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {

/// A host in a scratch folder, on which a.service runs and reads daemon.json.
struct FakeHost {
    Scratch scratch;
    FakeServices services{scratch / "run"};
    Journal journal{scratch / "state", services};
    HostState host{journal, scratch / "rig"};
    std::string config = scratch.write("daemon.json", "{}");
    Engine engine = parse_engine_file({"e.toml", fmt::format(R"(
        unit = "a.service"
        route = [{{kind = "unit", unit = "a.service"}},
                 {{kind = "daemon-json", unit = "a.service", file = "{}"}},
                 {{kind = "unit", unit = "b.service", then-restart = ["a.service"]}}])",
                                                             config)});

    FakeHost() {
        services.active = {"a.service", "b.service"};
        services.command = {"true"};
        services.watched = scratch / "run/a.service.d/zz-stackrig.conf";
    }

    [[nodiscard]] Stack limit(std::uint64_t max, std::size_t route = 0) const {
        return {{{"limit", PidsMaxRule{max}}, engine.routes.at(route), Runner::systemd}};
    }
    [[nodiscard]] Stack in_config(Rule rule = NoNewPrivsRule{}) const {
        return {{{"key", std::move(rule)}, engine.routes.at(1), Runner::daemon}};
    }
    std::optional<ApplyFailure> move_to(const Stack& stack) {
        return host.move_to(stack, Seconds{120});
    }
};

inline const JobResult failed_job{JobResult::Kind::failed, "failed"};

} // namespace stackrig::test
