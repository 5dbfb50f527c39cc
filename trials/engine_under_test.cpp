#include "trials/engine_under_test.hpp"

#include "engines/binaries.hpp"
#include "engines/needs.hpp"
#include "host/hash.hpp"
#include "trials/trial.hpp"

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

/// The engine's threads in any launch, and the helpers' that every launch had.
ThreadKinds typical_kinds(const Baseline& baseline) {
    std::vector<ThreadKinds> launches;
    std::ranges::transform(baseline.runs, std::back_inserter(launches), &Attempt::kinds);
    ThreadKinds typical;
    for (const ThreadKinds& launch : launches) {
        for (const ThreadKind& kind : launch) {
            if (kind.role != Role::helper ||
                std::ranges::all_of(launches,
                                    [&](const ThreadKinds& each) { return has(each, kind); })) {
                add_once(typical, kind);
            }
        }
    }
    return typical;
}

/// Leaves out the launches that only a search has used. Trials keep the transcripts.
Evidence evidence_for(const std::set<StackId>& stacks, Evidence all) {
    const auto is_used = [&](const StackId& part) {
        return part.empty() || std::ranges::any_of(stacks, [&](const StackId& whole) {
                   return std::ranges::all_of(part, [&](const auto& id) { return has(whole, id); });
               });
    };
    std::erase_if(all.placed, [&](const auto& each) { return !is_used({each.first}); });
    all.size = 0;
    for (Launch& launch : std::exchange(all.launches, {})) {
        for (Start& start : launch.starts) {
            start.transcript.reset();
        }
        if (is_used(launch.stack)) {
            all.add(std::move(launch));
        }
    }
    return all;
}

} // namespace

EngineUnderTest::EngineUnderTest(Rig& rig, Engine engine, Runner launcher)
    : TrialTarget(with_constants(std::move(engine), rig.id()), rig.options(), launcher), rig_(rig),
      launcher_(rig, this->engine()), available_(launcher_.make_ready()) {
    if (available_ && this->engine().shape == Engine::Shape::service) {
        note_dependants(dependants_of(this->engine().unit));
    }
}

Expected<> EngineUnderTest::can_try(const Placement& placement) {
    return available_ ? rig_.preconditions().can_try(engine(), placement) : available_;
}

EngineRecord EngineUnderTest::finish(const std::vector<Cell>& cells,
                                     const std::optional<StackRecord>& stack) {
    close();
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

            add_running_programs(run, seen, record.programs);
        }
    }
    for (const Launch& launch : evidence().launches) {
        if (launch.purpose == Purpose::workload && launch.stack.empty()) {
            append(record.baselines, transcripts_of(launch, "baseline"));
        }
    }
    if (!available_) {
        record.unmeasured = {Reason::Kind::cannot_try, {available_.error()}};
    } else if (const Baseline& usual = baseline(launcher_for({})); usual.fault) {
        record.unmeasured = usual.fault;
    } else {
        record.postures = typical_kinds(usual);
        record.inherited = static_cast<const Posture&>(*usual.inherited);
    }
    std::set<StackId> stacks{stack ? stack->subject.stack : StackId{}};
    for (const Cell& cell : cells) {
        for (const Trial& trial : cell.trials) {
            stacks.insert(trial.subject.stack);
        }
    }
    record.exposure = exposure;
    record.probe_gaps = probe_gaps;
    record.stack = stack;
    record.evidence = evidence_for(stacks, evidence());
    return record;
}

} // namespace stackrig
