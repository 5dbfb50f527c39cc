#include "reports/stacks.hpp"

#include "reports/exposure.hpp"
#include "reports/listing.hpp"
#include "reports/phrases.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

template <typename Wanted>
Strings probes_that(const EngineRecord& engine, Side side, ProbeKind kind, const Wanted& wanted) {
    const auto fits = [&](const Exposure& each) {
        return each.from == side && each.kind == kind && wanted(each);
    };
    return mapped(filtered(engine.exposure, fits), &Exposure::probe);
}

Table defaults_table(const Results& results, const std::vector<EngineRecord>& engines,
                     ProbeKind kind) {
    const bool primitives = kind == ProbeKind::primitive;
    Table table{primitives ? "Primitives that code in the sandbox can reach"
                           : "Host identifiers that code in the sandbox can read",
                {{"engine", "claimed", "measured", "open", "unknown"}}};
    for (const EngineRecord& engine : engines) {
        const auto with = [&](Answer answer) {
            return probes_that(engine, Side::sandbox, kind,
                               [&](const Exposure& each) { return each.before.answer == answer; });
        };
        const auto claim =
            std::ranges::find(results.claimed_totals, engine.name, &ClaimedTotals::engine);
        const Strings open = with(Answer::open);
        const Strings unknown = with(Answer::unknown);
        const bool answered =
            !open.empty() || !with(Answer::closed).empty() || !with(Answer::absent).empty();
        table.rows.push_back({row_name(results, engine.name),
                              claim == results.claimed_totals.end()
                                  ? ""
                                  : std::to_string(primitives ? claim->primitives : claim->leaks),
                              answered ? std::to_string(open.size()) : "unknown", join(open, ", "),
                              answered ? join(unknown, ", ") : "all"});
    }
    if (results.claimed_totals.empty()) {
        for (Strings& row : table.rows) {
            row.erase(row.begin() + 1);
        }
    }
    return table;
}

Table filters_table(const Results& results, const std::vector<EngineRecord>& engines) {
    Table table{"Syscalls that the engine's own filters allow",
                {{"engine", "program", "threads", "syscalls"}},
                {"A call counts if any arguments get it through."}};
    for (const EngineRecord& engine : engines) {
        std::map<std::pair<std::string, std::string>, Strings> threads;
        for (const ThreadKind& each : engine.postures) {
            const Posture::Seccomp& filters = each.posture.seccomp;
            if (each.role == Role::engine) {
                const std::string count =
                    filters.mode == 0 ? "no filter"
                    : filters.refused ? std::to_string(calls_allowed_to(each.posture).size())
                                      : "not read";
                add_once(threads[{each.program, count}], each.name);
            }
        }
        for (const auto& [kind, names] : threads) {
            table.rows.push_back(
                {row_name(results, engine.name), kind.first, join(names, ", "), kind.second});
        }
    }
    return table;
}

std::string closed_from(const EngineRecord& engine, Side side) {
    const std::vector<OpenCount> counts = open_counts(engine, side);
    Strings parts;
    for (const OpenCount& count : counts) {
        if (count.what == kernel_primitives) {
            append(parts, count.closed);
        } else if (!count.closed.empty()) {
            parts.push_back(fmt::format("{} of the {}", count.closed.size(), count.what));
        }
    }
    const auto is_known = [](const Exposure& each) {
        return each.before.answer != Answer::unknown && each.last().answer != Answer::unknown;
    };
    if (parts.empty()) {
        return probes_that(engine, side, ProbeKind::primitive, is_known).empty() ? "unknown"
                                                                                 : "nothing";
    }
    return join(parts, ", ");
}

Table tightest_table(const Results& results, const std::vector<EngineRecord>& engines) {
    Table table{"The tightest stack that works",
                {{"engine", "stack", "closed to the sandbox", "closed to the engine's process",
                  "taken from its threads", "a launch takes"}}};
    for (const EngineRecord& engine : engines) {
        const StackRecord& stack = *engine.stack;
        Strings layers;
        for (const auto& [layer, policy, route] : stack.layers) {
            layers.push_back(fmt::format("{} {} on {}", name_of(layer), policy, route));
        }
        Strings& row = table.rows.emplace_back(Strings{row_name(results, engine.name)});
        if (layers.empty() || stack.milliseconds_with.empty() ||
            stack.milliseconds_without.empty()) {
            append(row, {"none", "", "", "", ""});
        } else {
            append(row, {join(layers, "; "), closed_from(engine, Side::sandbox),
                         closed_from(engine, Side::engine),
                         closed_by_posture_text(engine.postures, stack.postures),
                         compare_times(stack.milliseconds_without, stack.milliseconds_with)});
        }
        for (const std::string& why : stack.left_out) {
            table.notes.push_back(fmt::format("Left out for {}, {}", engine.name, why));
        }
        if (const Strings lost = lost_functions(engine); !lost.empty()) {
            table.notes.push_back(
                fmt::format("No longer works in {}: {}", engine.name, join(lost, ", ")));
        }
    }
    return table;
}

bool have_same_stack(const EngineRecord& one, const EngineRecord& other) {
    const auto parts_of = [](const StackedPolicy& each) {
        return std::tie(each.layer, each.policy, each.route);
    };
    const auto answers_of = [](const Exposure& each) {
        return std::tie(each.probe, each.before.answer, each.last().answer);
    };
    return one.name == other.name &&
           std::ranges::equal(one.stack->layers, other.stack->layers, {}, parts_of, parts_of) &&
           std::ranges::equal(one.exposure, other.exposure, {}, answers_of, answers_of);
}

} // namespace

std::vector<Table> stack_tables(const Results& results) {
    std::vector<EngineRecord> engines;
    std::vector<const EngineRecord*> seen;
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            // As with cells, a run speaks for the later ones only if they agree with it.
            if (!engine.stack || std::ranges::any_of(seen, [&](const EngineRecord* earlier) {
                    return have_same_stack(*earlier, engine);
                })) {
                continue;
            }
            const bool again = std::ranges::count(seen, engine.name, &EngineRecord::name) > 0;
            engines.emplace_back(engine).name += again ? " on " + host.name : "";
            seen.push_back(&engine);
        }
    }
    if (engines.empty()) {
        return {};
    }
    return {defaults_table(results, engines, ProbeKind::primitive),
            defaults_table(results, engines, ProbeKind::leak), filters_table(results, engines),
            tightest_table(results, engines)};
}

std::string stacks_view(const Results& results) {
    std::string text;
    for (const auto& [title, rows, notes] : stack_tables(results)) {
        text += wrapped("", title);
        for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
            text += wrapped("  ", row->front());
            for (std::size_t i = 1; i < row->size(); ++i) {
                text += row->at(i).empty() ? "" : wrapped("    " + rows[0][i] + ": ", row->at(i));
            }
        }
        for (const std::string& note : notes) {
            text += wrapped("  ", note);
        }
        text += "\n";
    }
    return text;
}

std::string compare_times(std::vector<std::int64_t> without, std::vector<std::int64_t> with) {
    std::ranges::sort(without);
    std::ranges::sort(with);
    const auto median = [](const auto& times) { return times[times.size() / 2]; };
    const auto spread = [&](const auto& times) {
        return fmt::format("{} ms ({} to {})", median(times), times.front(), times.back());
    };
    // One time in ten, three launches each way fall into separate ranges by chance.
    const std::int64_t gap = std::max(with.front() - without.back(), without.front() - with.back());
    const bool apart = gap > std::max(with.back() - with.front(), without.back() - without.front());
    return fmt::format("{} without, {} with: {}", spread(without), spread(with),
                       apart ? fmt::format("{:+} ms", median(with) - median(without))
                             : "no clear difference");
}

} // namespace stackrig
