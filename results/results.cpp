#include "results/results.hpp"

#include <algorithm>

namespace stackrig {

void Trial::take(const Verdict& verdict) {
    static_cast<Verdict&>(*this) = verdict;
    append(findings, origin);
    // The kernel refuses some pairs at exec, before the engine has any say.
    const bool has_cause =
        !blamed.empty() && (outcome != Outcome::rejected || subject.stack.size() > 1 ||
                            std::ranges::count(places, "", &PolicyLine::key) < std::ssize(places));
    if (!has_cause) {
        cause.reset();
        return;
    }
    (cause ? *cause : cause.emplace()).layers = blamed;
}

void join_results(Results& results, const Results& more) {
    for (const HostRecord& host : more.hosts) {
        const auto same = std::ranges::find(results.hosts, host.name, &HostRecord::name);
        if (same == results.hosts.end()) {
            results.hosts.push_back(host);
            continue;
        }
        append(same->engines, host.engines);
        for (const std::string& warning : host.warnings) {
            add_once(same->warnings, warning);
        }
        same->milliseconds += host.milliseconds;
        same->launches += host.launches;
        same->launch_milliseconds += host.launch_milliseconds;
    }
    append(results.cells, more.cells);
    append(results.fallbacks, more.fallbacks);
}

void put_in_order(Results& results, const Strings& engines) {
    const auto place = [](const Strings& names, const std::string& name) {
        return std::ranges::find(names, name) - names.begin();
    };
    std::ranges::stable_sort(results.cells, {}, [&](const Cell& cell) {
        return std::pair(place(engines, cell.engine), cell.layer.id);
    });
    for (HostRecord& host : results.hosts) {
        std::ranges::sort(host.engines, {},
                          [&](const EngineRecord& each) { return place(engines, each.name); });
    }
}

const Cell* cell_at(const Results& results, const std::string& engine, CellLayer layer) {
    return first_that(results.cells, [&](const Cell& cell) {
        return cell.engine == engine && cell.layer == layer;
    });
}

bool same_machine(const std::string& one, const std::string& other) {
    // No host's own name has a blank.
    return one.substr(0, one.find(" #")) == other.substr(0, other.find(" #"));
}

const HostRecord* host_of(const Results& results, const Cell& cell) {
    return first_with(results.hosts, cell.host, &HostRecord::name);
}

const EngineRecord* engine_of(const Results& results, const Cell& cell) {
    const HostRecord* host = host_of(results, cell);
    if (host == nullptr) {
        return nullptr;
    }
    return first_with(host->engines, cell.engine, &EngineRecord::name);
}

} // namespace stackrig
