#include "evidence/probe_answers.hpp"

#include <cerrno>

namespace stackrig {

bool ProbeAnswer::is_hidden() const {
    return answer == Answer::absent && (cause == probe::Cause::foreign || error == ENOENT);
}

const probe::Description* description_of(const std::string& probe) {
    return first_with(probe::catalog, probe, &probe::Description::name);
}

bool is_protection(const std::string& probe) {
    const probe::Description* known = description_of(probe);
    return known != nullptr && known->kind < ProbeKind::function &&
           known->stability == probe::Stability::stable;
}

bool has_opened(const std::string& probe, const ProbeAnswer& before, const ProbeAnswer& after) {
    if (!is_protection(probe) || after.answer != Answer::open) {
        return false;
    }
    // A socket family comes and goes with the host's modules, which is not the engine's doing.
    const bool was_missing = description_of(probe)->kind == ProbeKind::host
                                 ? before.is_hidden()
                                 : before.answer == Answer::absent;
    return before.answer == Answer::closed || was_missing;
}

bool Observation::was_cut_short() const {
    return answer == Answer::unknown && syscall &&
           (cause == probe::Cause::killed || cause == probe::Cause::plumbing);
}

Observation observation_of(const Observations& all, const std::string& probe) {
    const auto found = all.find(probe);
    return found == all.end() ? Observation{} : found->second;
}

Observation ProbeRun::of(Side side, const std::string& probe) const {
    return sides.contains(side) ? observation_of(sides.at(side), probe) : Observation{};
}

Observations most_open(const std::vector<Observations>& threads) {
    Observations all;
    for (const Observations& thread : threads) {
        all.insert(thread.begin(), thread.end());
    }
    for (auto& [name, merged] : all) {
        for (const Observations& thread : threads) {
            const Observation own = observation_of(thread, name);
            if (own.answer > merged.answer) {
                merged = own;
            } else if (own.answer == merged.answer && own.digest && merged.digest) {
                *merged.digest &= *own.digest;
            }
        }
    }
    return all;
}

} // namespace stackrig
