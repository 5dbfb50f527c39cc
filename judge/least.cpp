#include "judge/least.hpp"

namespace stackrig {
namespace {

/// `given` alone is known not to be enough, and with all of `open` it is.
Strings narrow(const Strings& given, const Strings& open,
               const std::function<bool(const Strings&)>& enough) {
    if (open.size() <= 1) {
        return open;
    }
    const auto middle = open.begin() + static_cast<std::ptrdiff_t>(open.size() / 2);
    const Strings first(open.begin(), middle);
    const Strings second(middle, open.end());
    if (enough(with(given, first))) {
        return narrow(given, first, enough);
    }
    const Strings of_second = narrow(with(given, first), second, enough);
    const Strings with_those = with(given, of_second);
    return enough(with_those) ? of_second : with(narrow(with_those, first, enough), of_second);
}

} // namespace

Strings least_enough(const Strings& candidates, const std::function<bool(const Strings&)>& enough) {
    return enough({}) ? Strings{} : narrow({}, candidates, enough);
}

Strings least_of_likely(const Strings& candidates,
                        const std::function<bool(const Strings&)>& enough) {
    Strings kept = candidates;
    for (const std::string& candidate : candidates) {
        Strings rest = kept;
        std::erase(rest, candidate);
        if (enough(rest)) {
            kept = rest;
        }
    }
    return kept;
}

} // namespace stackrig
