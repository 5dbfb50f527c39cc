#include "results/exposure.hpp"

#include <cerrno>

namespace stackrig {

#define STACKRIG_NAMES(Enum, names)                                                                \
    template <>                                                                                    \
    const Strings& words_for<Enum>() {                                                             \
        static const Strings words((names).begin(), (names).end());                                \
        return words;                                                                              \
    }

constexpr std::array side_names{"sandbox", "engine"};

STACKRIG_NAMES(Side, side_names)
STACKRIG_NAMES(Answer, probe::answer_names)
STACKRIG_NAMES(ProbeKind, probe::kind_names)
STACKRIG_NAMES(probe::Cause, probe::cause_names)

bool ProbeAnswer::is_hidden() const {
    return answer == Answer::absent && (cause == probe::Cause::foreign || error == ENOENT);
}

const probe::Description* description_of(const std::string& probe) {
    const auto* const found = std::ranges::find(probe::catalog, probe, &probe::Description::name);
    return found == probe::catalog.end() ? nullptr : found;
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

} // namespace stackrig
