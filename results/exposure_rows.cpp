#include "results/exposure_rows.hpp"

#include "host/error.hpp"

namespace stackrig {
namespace {

EngineRecord& record_for(Results& results, const ExposureRow& row) {
    for (HostRecord& host : results.hosts) {
        for (EngineRecord& engine : host.engines) {
            if (engine.name == row.engine && (host.name == row.host || row.host.empty())) {
                return engine;
            }
        }
    }
    throw InputError(".exposure names the engine '" + row.engine + "', which its host lacks");
}

} // namespace

std::vector<ExposureRow> exposure_rows(const Results& results) {
    std::vector<ExposureRow> rows;
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            for (const auto& [from, kind, probe, before, after, by] : engine.exposure) {
                ExposureRow& row = rows.emplace_back(
                    ExposureRow{engine.name, from, kind, probe, before.answer, std::nullopt, by,
                                host.name, before.error, std::nullopt, before.cause, std::nullopt});
                if (after) {
                    row.after = after->answer;
                    row.after_errno = after->error;
                    row.after_cause = after->cause;
                }
            }
        }
    }
    return rows;
}

void take_exposure_rows(Results& results, const std::vector<ExposureRow>& rows) {
    for (const ExposureRow& row : rows) {
        const ProbeAnswer before{row.before, row.before_cause, row.before_errno};
        std::optional<ProbeAnswer> after;
        if (row.after) {
            after = {*row.after, row.after_cause.value_or(probe::Cause::call),
                     row.after_errno.value_or(0)};
        }
        record_for(results, row)
            .exposure.push_back({row.from, row.kind, row.probe, before, after, row.by});
    }
}

} // namespace stackrig
