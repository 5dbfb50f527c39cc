#include "trials/engine_under_test.hpp"

#include "engines/binaries.hpp"
#include "engines/needs.hpp"
#include "host/hash.hpp"

#include <algorithm>
#include <set>

namespace stackrig {
namespace {

/// A launcher may hand over to another file, as runsc does to gvisor_sentry. A copy of a file that
/// is recorded already adds nothing.
void add_running_programs(const Attempt& run, std::set<std::string>& seen,
                          std::map<std::string, std::string>& programs) {
    for (const Reading& reading : run.readings) {
        for (const RunningProgram& program : reading.programs) {
            const std::string name = printable(program.name);
            const std::string hash =
                seen.insert(name).second && !programs.contains(name) ? program.hash() : "";
            if (!hash.empty() && std::ranges::none_of(programs, [&](const auto& each) {
                    return each.second == hash;
                })) {
                programs[name] = hash;
            }
        }
    }
}

} // namespace

EngineUnderTest::EngineUnderTest(Rig& rig, Engine engine, Runner launcher)
    : TrialTarget(with_constants(std::move(engine), rig.id()), rig.options(), launcher), rig_(rig),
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
    std::set<std::string> seen;
    for (const auto& [launcher, baseline] : baselines()) {
        for (const Attempt& run : baseline.runs) {
            record.baselines.push_back(run.record("baseline"));
            add_running_programs(run, seen, record.programs);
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
