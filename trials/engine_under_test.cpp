#include "trials/engine_under_test.hpp"

#include "engines/binaries.hpp"
#include "engines/needs.hpp"
#include "host/hash.hpp"

namespace stackrig {

EngineUnderTest::EngineUnderTest(Rig& rig, Engine engine, Runner launcher)
    : TrialTarget(std::move(engine), rig.options(), launcher), rig_(rig),
      launcher_(rig, this->engine()), available_(launcher_.make_ready()) {}

Expected<> EngineUnderTest::can_try(const Placement& placement) {
    return available_ ? rig_.preconditions().can_try(engine(), placement) : available_;
}

std::optional<Strings> EngineUnderTest::stopping_would_stop() {
    if (!options().allow_restart || !rig_.preconditions().may_restart(engine().unit)) {
        return std::nullopt;
    }
    return dependants_of(engine().unit);
}

EngineRecord EngineUnderTest::record() const {
    EngineRecord record{.name = engine().name,
                        .arguments = engine().arguments,
                        .version = {},
                        .programs = {},
                        .baselines = {}};
    if (available_ && !engine().version.empty()) {
        const Strings words = expand(engine().version, supplied_values(engine()));
        const Strings lines = split(run(engine_command(engine(), words, rig_.id())).out, "\n");
        record.version = lines.empty() ? "" : printable(lines.front());
    }
    for (const fs::path& program : available_ ? programs_of(engine()) : std::vector<fs::path>{}) {
        record.programs[program] = sha256_of_file(program);
    }
    for (const auto& [launcher, baseline] : baselines()) {
        for (const Attempt& run : baseline.runs) {
            record.baselines.push_back(run.record("baseline"));
        }
    }
    if (const auto usual = baselines().find(launcher_for({}));
        usual != baselines().end() && usual->second.sound) {
        record.postures = usual->second.typical_kinds();
        record.inherited = static_cast<const Posture&>(usual->second.inherited);
    }
    record.exposure = probes().exposure;
    record.probe_gaps = probes().gaps;
    return record;
}

} // namespace stackrig
