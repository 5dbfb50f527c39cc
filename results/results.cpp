#include "results/results.hpp"

#include <algorithm>

namespace stackrig {

void join_results(Results& results, const Results& more) {
    for (const HostRecord& host : more.hosts) {
        const auto same = std::ranges::find(results.hosts, host.name, &HostRecord::name);
        if (same == results.hosts.end()) {
            results.hosts.push_back(host);
            continue;
        }
        append(same->engines, host.engines);
        same->milliseconds += host.milliseconds;
    }
    append(results.cells, more.cells);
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
    for (const Cell& cell : results.cells) {
        if (cell.engine == engine && cell.layer == layer) {
            return &cell;
        }
    }
    return nullptr;
}

const EngineRecord* engine_of(const Results& results, const Cell& cell) {
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            if (host.name == cell.host && engine.name == cell.engine) {
                return &engine;
            }
        }
    }
    return nullptr;
}

} // namespace stackrig
