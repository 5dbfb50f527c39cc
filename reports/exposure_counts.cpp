#include "reports/exposure.hpp"

#include "reports/listing.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace stackrig {
namespace {

/// A socket family or a namespace is more of the kernel to attack, and by itself leads nowhere.
std::string counted_as(const Exposure& probed) {
    if (probed.probe.starts_with("socket_")) {
        return "socket families";
    }
    if (probed.kind == ProbeKind::host) {
        return starts_with_any(probed.probe, split("new_ mount_ userfaultfd_ entry_"))
                   ? "other kernel interfaces"
                   : "ways into the host";
    }
    if (probed.kind == ProbeKind::primitive) {
        return "kernel primitives";
    }
    return probed.kind == ProbeKind::leak ? "host identifiers" : "";
}

std::string side_summary(const EngineRecord& engine, Side side, const std::string& title) {
    Strings counts = mapped(open_counts(engine, side), [&](const OpenCount& count) {
        return fmt::format("{} {}{}{}", count.what, count.before,
                           count.after ? fmt::format(" -> {}", *count.after) : "",
                           count.unknown > 0 ? fmt::format(" ({} unknown)", count.unknown) : "");
    });
    Strings opened;
    Strings lost;
    for (const Exposure& each : engine.exposure) {
        if (each.from != side || !each.after) {
            continue;
        }
        if (has_opened(each.probe, each.before, *each.after)) {
            opened.push_back(each.probe);
        } else if (side == Side::sandbox && each.kind == ProbeKind::function &&
                   each.before.answer == Answer::open && each.after->answer != Answer::open &&
                   each.after->answer != Answer::unknown) {
            lost.push_back(each.probe);
        }
    }
    return (counts.empty() ? "" : wrapped("Open " + title + ": ", join(counts, ", "))) +
           (opened.empty() ? "" : wrapped("  Newly open: ", join(opened, ", "))) +
           (lost.empty() ? "" : wrapped("  No longer works: ", join(lost, ", ")));
}

} // namespace

std::vector<OpenCount> open_counts(const EngineRecord& engine, Side side) {
    std::vector<OpenCount> counts;
    for (const std::string what : {"kernel primitives", "ways into the host", "socket families",
                                   "other kernel interfaces", "host identifiers"}) {
        OpenCount count{what};
        for (const Exposure& each : engine.exposure) {
            if (each.from != side || counted_as(each) != what) {
                continue;
            }
            const bool was_open = each.before.answer == Answer::open;
            const bool is_unknown = each.last().answer == Answer::unknown;
            ++count.total;
            count.before += was_open ? 1 : 0;
            count.unknown += is_unknown ? 1 : 0;
            if (each.after) {
                count.after =
                    count.after.value_or(0) + (each.after->answer == Answer::open ? 1 : 0);
            }
        }
        if (count.unknown < count.total) {
            counts.push_back(count);
        }
    }
    return counts;
}

std::vector<std::pair<Side, std::string>> sides_of(const EngineRecord& engine) {
    std::map<Side, std::vector<std::tuple<std::string, Answer, Answer>>> answers;
    for (const Exposure& each : engine.exposure) {
        answers[each.from].emplace_back(each.probe, each.before.answer, each.last().answer);
    }
    std::vector<std::pair<Side, std::string>> sides;
    if (!answers[Side::sandbox].empty()) {
        sides.emplace_back(Side::sandbox, "to code in the sandbox");
    }
    if (!answers[Side::engine].empty() && answers[Side::engine] != answers[Side::sandbox]) {
        sides.emplace_back(Side::engine, "to the engine's process");
    }
    return sides;
}

std::string exposure_summary(const Results& results) {
    std::string text;
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            for (const auto& [side, title] : sides_of(engine)) {
                text += side_summary(engine, side, title);
            }
        }
    }
    return text.empty() ? text : text + "--verbose names each of these.\n\n";
}

} // namespace stackrig
