#pragma once

#include "tests/support/support.hpp"

namespace stackrig::test {

/// The answers for the one engine that was probed.
inline const std::vector<Exposure>& exposure_of(const Measured& run) {
    return run.results.hosts.at(0).engines.at(0).exposure;
}

/// "BEFORE", or "BEFORE -> AFTER", with " by LAYER" if that is known.
inline std::string answer_of(const std::vector<Exposure>& all, Side side,
                             const std::string& probe) {
    for (const Exposure& each : all) {
        if (each.from == side && each.probe == probe) {
            return word_for(each.before.answer) +
                   (each.after ? " -> " + word_for(each.after->answer) : "") +
                   (each.by ? " by " + *each.by : "");
        }
    }
    return "not probed";
}

inline std::string answer_of(const Measured& run, Side side, const std::string& probe) {
    return answer_of(exposure_of(run), side, probe);
}

/// The probes of a kind that give the answer, under the stack if there is one.
inline Strings probes_that_are(Answer answer, ProbeKind kind, Side side, const Measured& run) {
    Strings names;
    for (const Exposure& each : exposure_of(run)) {
        if (each.from == side && each.kind == kind && each.last().answer == answer) {
            names.push_back(each.probe);
        }
    }
    return names;
}

/// "KEY OUTCOME, ..." for the rows of a check's other settings.
inline std::string setting_rows(const Measured& run) {
    Strings rows;
    for (const Cell& cell : run.results.cells) {
        for (const SettingResult& each : cell.trials.at(0).settings) {
            rows.push_back(each.key + " " + word_for(each.outcome));
        }
    }
    return join(rows, ", ");
}

} // namespace stackrig::test
