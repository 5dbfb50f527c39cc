#include "results/exposure_changes.hpp"

#include "results/hosts.hpp"

namespace stackrig {
namespace {

/// A record that holds answers, with its host.
struct Probed {
    const HostRecord* host;
    const EngineRecord* engine;
};

/// An engine that could not be launched has a record too, whose answers are all unknown.
std::vector<Probed> probed_in(const Results& results) {
    std::vector<Probed> all;
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            if (!engine.exposure.empty() && !engine.postures.empty()) {
                all.push_back({&host, &engine});
            }
        }
    }
    return all;
}

/// The same machine's record and those of new machines, or every other's if it has none.
std::vector<Probed> successors_of(const Probed& old, const Results& before,
                                  std::vector<Probed> all) {
    std::erase_if(all, [&](const Probed& each) { return each.engine->name != old.engine->name; });
    for (const bool exactly : {true, false}) {
        const auto own = std::ranges::find_if(all, [&](const Probed& each) {
            return exactly ? each.host->name == old.host->name
                           : same_machine(each.host->name, old.host->name);
        });
        if (own != all.end()) {
            std::vector<Probed> successors{*own};
            std::ranges::copy_if(all, std::back_inserter(successors), [&](const Probed& each) {
                return std::ranges::none_of(before.hosts, [&](const HostRecord& host) {
                    return same_machine(host.name, each.host->name);
                });
            });
            return successors;
        }
    }
    return all;
}

bool is_answered(const EngineRecord& engine, Side side, bool at_defaults) {
    return std::ranges::any_of(engine.exposure, [&](const Exposure& each) {
        return each.from == side &&
               (at_defaults ? each.before : each.last()).answer != Answer::unknown;
    });
}

/// Whether a call that was kept from the host now succeeds on what may be the host's own object.
bool may_have_opened(ProbeKind kind, const ProbeAnswer& from, const ProbeAnswer& to) {
    return kind == ProbeKind::host && (from.answer == Answer::closed || from.is_hidden()) &&
           to.answer == Answer::unknown && to.cause == probe::Cause::foreign;
}

void add_answer_changes(const Probed& old, const Probed& now, std::vector<ExposureChange>& all) {
    for (const Exposure& was : old.engine->exposure) {
        const auto is = std::ranges::find_if(now.engine->exposure, [&](const Exposure& each) {
            return each.from == was.from && each.probe == was.probe;
        });
        const bool is_function = was.kind == ProbeKind::function;
        if (is == now.engine->exposure.end() || !(is_function || is_protection(was.probe))) {
            continue;
        }
        const auto add = [&](const ProbeAnswer& from, const ProbeAnswer& to, bool at_defaults) {
            const bool stopped = is_function && from.answer == Answer::open &&
                                 (to.answer == Answer::closed || to.answer == Answer::absent);
            if (from.answer != to.answer) {
                const bool worse = stopped || has_opened(was.probe, from, to) ||
                                   may_have_opened(was.kind, from, to) ||
                                   !is_answered(*now.engine, was.from, at_defaults);
                all.push_back({now.engine->name, now.host->name, worse, &was, &*is, at_defaults});
            }
        };
        if (was.after && is->after) {
            add(was.before, is->before, true);
        }
        add(was.last(), is->last(), false);
    }
}

} // namespace

std::vector<ExposureChange> exposure_changes(const Results& before, const Results& after) {
    // Neither the first release nor a plain `run` probes. The cells of a run with stacks rest on
    // the probe, though, so a plain run cannot show that they have got better.
    const bool probes = std::ranges::any_of(after.hosts, [](const HostRecord& host) {
        return std::ranges::any_of(
            host.engines, [](const EngineRecord& engine) { return !engine.exposure.empty(); });
    });
    std::vector<ExposureChange> all;
    for (const Probed& old : probed_in(before)) {
        const std::vector<Probed> successors = successors_of(old, before, probed_in(after));
        if (successors.empty() && (probes || old.engine->stack)) {
            all.push_back({old.engine->name, old.host->name, true});
        }
        for (const Probed& now : successors) {
            add_answer_changes(old, now, all);
        }
    }
    return all;
}

} // namespace stackrig
