#include "matrices/measure.hpp"

#include "host/child.hpp"
#include "host/error.hpp"
#include "matrices/host_record.hpp"
#include "matrices/party.hpp"
#include "matrices/results/json.hpp"

#include <algorithm>
#include <list>
#include <unistd.h>

namespace stackrig {
namespace {

/// Measures one party in a process of its own, since forking launches and threads do not mix.
class Worker {
public:
    Worker(const Party& party, const Notebook& notebook)
        : child_(
              [&] {
                  try {
                      return write_all(file_.get(), to_json_text(measure_party(party, notebook)))
                                 ? 0
                                 : 1;
                  } catch (const Interrupted&) {
                      return 1;
                  }
              },
              SIGTERM) {}

    [[nodiscard]] int fd() const { return child_.process().fd(); }

    /// Nothing while it works.
    std::optional<Results> results() {
        const auto exit = child_.wait(Clock::now());
        if (!exit) {
            return std::nullopt;
        }
        if (!exit->ok()) {
            throw Error("one of the jobs failed with " + exit->text());
        }
        return parse_results(read_from_start(file_), "a job's results");
    }

private:
    Fd file_ = memory_file();
    Child child_;
};

void measure_side_by_side(const std::vector<Party>& parties, std::size_t jobs,
                          const Notebook& notebook, Results& results) {
    std::list<Worker> workers;
    for (auto next = parties.begin(); next != parties.end() || !workers.empty();) {
        while (next != parties.end() && workers.size() < jobs) {
            workers.emplace_back(*next++, notebook);
        }
        std::vector<int> fds;
        std::ranges::transform(workers, std::back_inserter(fds), &Worker::fd);
        wait_readable(fds, after(Seconds{60}));
        workers.remove_if([&](Worker& worker) {
            const auto part = worker.results();
            if (part) {
                join_results(results, *part);
            }
            return part.has_value();
        });
    }
}

void measure_with(Rig& rig, const Plan& plan, Results& results) {
    const Notebook notebook(plan, "");
    std::list<Subject> subjects;
    std::vector<Party> alone;
    Party sharing;
    for (const EnginePlan& each : plan.engines) {
        const Member member{&each, &subjects.emplace_back(rig, each.engine, each.launcher,
                                                          has(plan.layers, LayerId::seccomp))};
        if (each.engine.has_host_wide_route() || each.engine.image) {
            sharing.push_back(member);
        } else {
            alone.push_back({member});
        }
    }
    if (plan.request.jobs > 1 && alone.size() > 1) {
        // Done before the jobs fork, each profile is loaded once and each control runs once.
        for (const Policy& policy : plan.policies) {
            if (!rig.host_lacks(policy)) {
                rig.control(policy);
            }
        }
        measure_side_by_side(alone, static_cast<std::size_t>(plan.request.jobs), notebook, results);
    } else {
        for (const Party& party : alone) {
            join_results(results, measure_party(party, notebook));
        }
    }
    // What touches host-wide state runs with nothing beside it.
    join_results(results, measure_party(sharing, notebook));
    notebook.discard();
}

} // namespace

Results measure(const Plan& plan) {
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, "run")}, .cells = {}};
    with_rig(plan.settings, [&](Rig& rig) {
        check_editable(plan);
        measure_with(rig, plan, results);
    });
    put_in_order(results, engine_names(plan), layer_names);
    results.hosts[0].milliseconds = since(started).count();
    return results;
}

} // namespace stackrig
