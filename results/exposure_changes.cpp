#include "results/changes.hpp"

#include <algorithm>

namespace stackrig {
namespace {

Grade grade_of_answers(const Exposure& probed, const ProbeAnswer& from, const ProbeAnswer& to) {
    const bool has_stopped = probed.kind == ProbeKind::function && from.answer == Answer::open &&
                             (to.answer == Answer::closed || to.answer == Answer::absent);
    // A call that was kept from the host now succeeds on what may be the host's own object.
    const bool may_have_opened = probed.kind == ProbeKind::host &&
                                 (from.answer == Answer::closed || from.is_hidden()) &&
                                 to.answer == Answer::unknown && to.cause == probe::Cause::foreign;
    if (has_stopped || may_have_opened || has_opened(probed.probe, from, to)) {
        return Grade::failed;
    }
    return to.answer == Answer::unknown ? Grade::incomplete : Grade::passed;
}

} // namespace

Changes exposure_changes(const HostedEngine& before, const HostedEngine& after) {
    Changes all;
    for (const Exposure& was : before.engine->exposure) {
        if (was.kind != ProbeKind::function && !is_protection(was.probe)) {
            continue;
        }
        const auto found = std::ranges::find_if(after.engine->exposure, [&](const Exposure& each) {
            return each.from == was.from && each.probe == was.probe;
        });
        const Exposure is = found == after.engine->exposure.end() ? Exposure{} : *found;
        const auto add = [&](const ProbeAnswer& from, const ProbeAnswer& to, Change::Kind kind) {
            if (from.answer != to.answer) {
                all.push_back({.kind = kind,
                               .grade = grade_of_answers(was, from, to),
                               .engine = after.engine->name,
                               .host = after.host->name,
                               .values = {word_for(was.kind), was.probe, word_for(was.from),
                                          word_for(from.answer), word_for(to.answer)}});
            }
        };
        if (was.after && is.after) {
            add(was.before, is.before, Change::Kind::probe_at_defaults);
        }
        add(was.last(), is.last(), Change::Kind::probe);
    }
    return all;
}

} // namespace stackrig
