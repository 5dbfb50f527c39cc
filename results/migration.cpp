#include "results/migration.hpp"

namespace stackrig {

void recover_data_from_notes(Results& results) {
    const auto recover_host_root = [](auto& record) {
        if (has(record.notes, "root stays host root")) {
            record.findings.push_back({Finding::Kind::host_root, LayerId::user_ns});
        }
    };
    for (Cell& cell : results.cells) {
        recover_host_root(cell);
        std::ranges::for_each(cell.trials, recover_host_root);
        for (const std::string& entry : cell.untried_policies) {
            constexpr std::string_view spared = " (an earlier one decided)";
            if (const auto colon = entry.find(": ");
                colon != std::string::npos && entry.ends_with(spared)) {
                const std::string policy = entry.substr(0, entry.size() - spared.size());
                cell.spared_policies.push_back(
                    {entry.substr(0, colon), policy.substr(std::min(colon + 2, policy.size()))});
            }
        }
    }
}

} // namespace stackrig
