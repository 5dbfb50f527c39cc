#include "reports/formats.hpp"

#include "reports/answers.hpp"
#include "reports/explanation.hpp"
#include "results/grading.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>

namespace stackrig {
namespace {

using Json = nlohmann::ordered_json;

std::string uri_of(std::string_view path) {
    return (path.starts_with('/') ? "file://" : "") + percent_encoded(path, "/-._~");
}

Json location_of(const std::string& place) {
    const auto colon = place.rfind(':');
    const int line = parse_number<int>(place.substr(colon + 1)).value_or(0);
    Json physical{
        {"artifactLocation", {{"uri", uri_of(line > 0 ? place.substr(0, colon) : place)}}}};
    physical["region"]["startLine"] = std::max(line, 1);
    return {{"physicalLocation", physical}};
}

Json result_of(const std::string& rule, bool fails, const std::string& text,
               const Strings& places) {
    Json result{{"ruleId", rule}, {"level", fails ? "error" : "warning"}};
    result["message"]["text"] = printable(text);
    // Viewers show a result at its first location alone.
    for (const std::string& place : places) {
        result[result.contains("locations") ? "relatedLocations" : "locations"].push_back(
            location_of(place));
    }
    return result;
}

} // namespace

std::string sarif_view(const Results& results) {
    Json found = Json::array();
    for (const CheckFault& fault : faults_of(results)) {
        found.push_back(result_of(
            word_for(fault.outcome), fault.fails,
            fmt::format("{}: {}. {}", fault.what, fault.cause, fault.next_step), fault.places));
    }
    for (const Change& each : results.regressions) {
        found.push_back(result_of("worse", true, each.engine + ": " + each.text, {}));
    }
    const bool is_whole = grade_of(results) != Grade::incomplete;
    Json run;
    run["tool"]["driver"] = {{"name", "stackrig"}, {"version", STACKRIG_VERSION}};
    run["invocations"].push_back({{"executionSuccessful", is_whole}});
    run["results"] = found;
    const Json log{{"version", "2.1.0"}, {"runs", Json::array({run})}};
    return log.dump(2) + "\n";
}

} // namespace stackrig
