#include "matrices/jobs.hpp"

#include "host/child.hpp"
#include "host/error.hpp"
#include "results/json.hpp"

#include <algorithm>
#include <list>

namespace stackrig {
namespace {

/// Measures in a process of its own, since forking launches and threads do not mix.
class Worker {
public:
    Worker(const Member& member, const Notebook& notebook)
        : subject_(*member.subject), child_([&] { return work(member, notebook); }, SIGTERM) {}

    [[nodiscard]] int fd() const { return child_.process().fd(); }

    /// False while it works.
    bool hand_in(std::vector<Cell>& cells) {
        const auto exit = child_.wait(Clock::now());
        if (!exit) {
            return false;
        }
        if (!exit->ok()) {
            throw Error("one of the jobs failed with " + exit->text());
        }
        const Results results = parse_results(read_from_start(file_), "a job's results");
        for (const std::string& why : results.hosts.at(0).warnings) {
            subject_.note_flaky(why);
        }
        append(cells, results.cells);
        return true;
    }

private:
    [[nodiscard]] int work(const Member& member, const Notebook& notebook) const {
        try {
            Results results{.hosts = {HostRecord{}}, .cells = measure_party({member}, notebook)};
            if (const auto& flaky = subject_.flaky()) {
                results.hosts[0].warnings = {*flaky};
            }
            return write_all(file_.get(), to_json_text(results)) ? 0 : 1;
        } catch (const Interrupted&) {
            return 1;
        }
    }

    Subject& subject_;
    Fd file_ = memory_file();
    Child child_;
};

/// Does once, before any job forks, what they all need: loading, controls and baselines. Returns
/// how long a launch takes.
std::int64_t prepare(const Member& member) {
    Subject& subject = *member.subject;
    std::int64_t milliseconds = 0;
    for (const CellPlan* cell : member.cells) {
        open_cell(subject, *cell);
        for (const Ladder& ladder : cell->ladders) {
            for (const Placement& placement : ladder) {
                if (!subject.obstacle_to(placement)) {
                    milliseconds =
                        subject.baseline(subject.launcher_for({placement})).runs.at(0).milliseconds;
                    subject.rig().control(placement.policy);
                }
            }
        }
    }
    return milliseconds;
}

/// The search for such a cause changes the LSM's policy or its logging for the whole host.
bool must_run_alone(const CellPlan& cell, const Settings& settings) {
    return (cell.layer == LayerId::selinux || cell.layer == LayerId::apparmor) &&
           settings.cause_time > Milliseconds::zero();
}

} // namespace

std::vector<Cell> measure_side_by_side(const Party& members, std::size_t jobs,
                                       const Notebook& notebook) {
    // The slowest go first, so that the jobs end together.
    std::multimap<std::int64_t, Member, std::greater<>> tasks;
    Party alone;
    for (const Member& member : members) {
        const std::int64_t launch = prepare(member);
        Member together{{}, member.subject};
        for (const CellPlan* cell : member.cells) {
            if (must_run_alone(*cell, member.subject->rig().settings())) {
                alone.push_back({{cell}, member.subject});
            } else if (member.subject->engine().concurrent) {
                tasks.emplace(launch, Member{{cell}, member.subject});
            } else {
                together.cells.push_back(cell);
            }
        }
        if (!together.cells.empty()) {
            tasks.emplace(launch * std::ssize(together.cells), together);
        }
    }
    std::vector<Cell> cells;
    std::list<Worker> workers;
    for (auto next = tasks.begin(); next != tasks.end() || !workers.empty();) {
        while (next != tasks.end() && workers.size() < jobs) {
            workers.emplace_back((next++)->second, notebook);
        }
        std::vector<int> fds;
        std::ranges::transform(workers, std::back_inserter(fds), &Worker::fd);
        wait_readable(fds, after(Seconds{60}));
        workers.remove_if([&](Worker& worker) { return worker.hand_in(cells); });
    }
    append(cells, measure_party(alone, notebook));
    return cells;
}

} // namespace stackrig
