#pragma once

#include "results/results.hpp"

namespace stackrig {

/// An item of the `exposure` list of a results file, which is one list for all hosts and engines.
struct ExposureRow {
    std::string engine;
    Side from = Side::sandbox;
    ProbeKind kind = ProbeKind::primitive;
    std::string probe;
    Answer before = Answer::unknown;
    std::optional<Answer> after;
    std::optional<std::string> by;
    std::string host;
    int before_errno = 0;
    std::optional<int> after_errno;
    probe::Cause before_cause = probe::Cause::call;
    std::optional<probe::Cause> after_cause;
};

std::vector<ExposureRow> exposure_rows(const Results& results);

/// Gives each row to its engine's record. Throws InputError if there is none.
void take_exposure_rows(Results& results, const std::vector<ExposureRow>& rows);

} // namespace stackrig
