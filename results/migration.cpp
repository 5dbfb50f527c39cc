#include "results/migration.hpp"

namespace stackrig {

void migrate(Results& results) {
    const auto recover_host_root = [](auto& record) {
        if (has(record.notes, "root stays host root") &&
            !has_finding(record.findings, Finding::Kind::host_root)) {
            record.findings.push_back({Finding::Kind::host_root, LayerId::user_ns});
        }
    };
    for (Cell& cell : results.cells) {
        if (const HostRecord* host = host_of(results, cell);
            host == nullptr || !host->has_stored_outcomes()) {
            continue;
        }
        cell.at_rest = cell.at_rest || has_finding(cell.findings, Finding::Kind::at_rest);
        recover_host_root(cell);
        for (Trial& trial : cell.trials) {
            recover_host_root(trial);
            if (trial.policy.ends_with("+own")) {
                add_once(trial.findings, {Finding::Kind::merged_with_own, LayerId::seccomp});
            }
        }
        for (const std::string& entry : cell.untried_policies) {
            constexpr std::string_view spared = " (an earlier one decided)";
            if (const auto colon = entry.find(": ");
                colon != std::string::npos && entry.ends_with(spared)) {
                const std::string policy = entry.substr(0, entry.size() - spared.size());
                add_once(cell.spared_policies, {entry.substr(0, colon),
                                                policy.substr(std::min(colon + 2, policy.size()))});
            }
        }
    }
}

} // namespace stackrig
