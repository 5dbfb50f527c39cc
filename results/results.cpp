#include "results/results.hpp"

#include <algorithm>

namespace stackrig {

template <>
const Strings& words_for<Outcome>() {
    static const Strings words{"works", "already",  "not-landed",   "breaks",
                               "hangs", "rejected", "inconclusive", "skipped"};
    return words;
}

template <>
const Strings& words_for<Applied>() {
    static const Strings words{"yes", "partial", "no", "unknown"};
    return words;
}

template <>
const Strings& words_for<Effort>() {
    static const Strings words{"trivial", "policy", "redeploy", "not-exposed", "engine-blocks"};
    return words;
}

template <>
const Strings& words_for<Control::Result>() {
    static const Strings words{"bites", "does-not-bite", "no-probe"};
    return words;
}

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

void put_in_order(Results& results, const Strings& engines, const Strings& layers) {
    const auto place = [](const Strings& names, const std::string& name) {
        return std::ranges::find(names, name) - names.begin();
    };
    std::ranges::stable_sort(results.cells, {}, [&](const Cell& cell) {
        return std::pair(place(engines, cell.engine), place(layers, cell.layer));
    });
    for (HostRecord& host : results.hosts) {
        std::ranges::sort(host.engines, {},
                          [&](const EngineRecord& each) { return place(engines, each.name); });
    }
}

const Cell* cell_at(const Results& results, const std::string& engine, const std::string& layer) {
    for (const Cell& cell : results.cells) {
        if (cell.engine == engine && cell.layer == layer) {
            return &cell;
        }
    }
    return nullptr;
}

Strings distinct(const Results& results, std::string Cell::* field) {
    Strings values;
    for (const Cell& cell : results.cells) {
        add_once(values, cell.*field);
    }
    return values;
}

} // namespace stackrig
