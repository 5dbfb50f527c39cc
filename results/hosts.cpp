#include "results/hosts.hpp"

#include <algorithm>

namespace stackrig {
namespace {

bool ran_a_check(const HostRecord& host) {
    return host.command == Measurement::check || host.command == Measurement::tighten;
}

} // namespace

bool same_machine(const std::string& one, const std::string& other) {
    // No host's own name has a blank.
    return one.substr(0, one.find(" #")) == other.substr(0, other.find(" #"));
}

bool is_checked(const Results& results, const Cell& cell) {
    const auto host = std::ranges::find(results.hosts, cell.host, &HostRecord::name);
    return host != results.hosts.end() && ran_a_check(*host) && cell.trials.size() == 1;
}

std::vector<Results> checks_in(const Results& results) {
    std::vector<Results> checks;
    for (const HostRecord& host : results.hosts) {
        if (ran_a_check(host)) {
            Results& check = checks.emplace_back(Results{.hosts = {host}, .cells = {}});
            std::ranges::copy_if(results.cells, std::back_inserter(check.cells),
                                 [&](const Cell& cell) {
                                     return cell.host == host.name && is_checked(results, cell);
                                 });
        }
    }
    return checks;
}

} // namespace stackrig
