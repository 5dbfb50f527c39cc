#include "matrices/results/results.hpp"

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
