#include "matrices/measurement.hpp"

#include "host/error.hpp"
#include "host/identity.hpp"
#include "matrices/checkpoint.hpp"
#include "matrices/earned_label.hpp"
#include "matrices/engine_group.hpp"
#include "matrices/worker.hpp"
#include "results/grading.hpp"
#include "runners/placement.hpp"
#include "trials/engine_under_test.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <list>

namespace stackrig {
namespace {

bool is_of_lsm(const CellPlan* cell) {
    return cell->layer == LayerId::selinux || cell->layer == LayerId::apparmor;
}

/// The search for such a cause changes the LSM's policy or its logging for the whole host.
bool changes_lsm(const GroupMember& member) {
    return std::ranges::any_of(member.cells, is_of_lsm) &&
           member.target->rig().options().cause_time > Milliseconds::zero();
}

/// Measures a member's cells, and earns the labels that change no LSM.
struct Job : Worker {
    explicit Job(const GroupMember& member)
        : Worker(*member.target,
                 [&] {
                     std::vector<Cell> cells = measure_group({member});
                     GroupMember own = member;
                     std::erase_if(own.cells, is_of_lsm);
                     earn_labels({own}, cells);
                     return cells;
                 }),
          has_lsm(changes_lsm(member)) {}

    bool has_lsm;
};

/// Those of its cells that this host can take. Asking loads their profiles and modules.
Stack possible_placements(const GroupMember& member) {
    Stack all;
    for (const CellPlan* cell : member.cells) {
        for (const Candidates& candidates : cell->routes) {
            append(all, filtered(candidates, [&](const Placement& each) {
                       return member.target->can_try(each).has_value();
                   }));
        }
    }
    return all;
}

/// All jobs need these, so they are done before any forks.
void load_and_control(const GroupMember& member) {
    for (const Placement& placement : possible_placements(member)) {
        member.target->rig().control(placement.policy);
    }
}

/// Returns how long a launch takes.
std::int64_t make_baselines(const GroupMember& member) {
    EngineUnderTest& target = *member.target;
    for (const CellPlan* cell : member.cells) {
        open_cell(target, *cell);
    }
    std::map<Runner, std::int64_t> times;
    for (const Placement& placement : possible_placements(member)) {
        if (const Runner launcher = target.launcher_for({placement}); !times.contains(launcher)) {
            const Baseline& baseline = target.baseline(launcher);
            times[launcher] = baseline.fault ? 0 : baseline.runs.front().milliseconds;
            target.ask(target.subject_of({}, launcher), target.standard());
        }
    }
    return times.empty() ? 0 : times.begin()->second;
}

/// A change to SELinux's policy reaches every launch. One to AppArmor's reaches only those that
/// ask for a profile.
bool must_run_alone(const GroupMember& one) {
    return changes_lsm(one) &&
           (one.cells.front()->layer == LayerId::selinux || !one.target->engine().concurrent);
}

/// The tasks that wait, and the workers that run.
class Pool {
public:
    void add(std::int64_t cost, const GroupMember& task) { tasks_.emplace(cost, task); }

    /// Takes in what is done, and starts tasks until that many run.
    void advance(std::size_t jobs) {
        workers_.remove_if([&](Worker& worker) {
            const auto cells = worker.hand_in(Clock::now());
            append(cells_, cells.value_or(std::vector<Cell>{}));
            return cells.has_value();
        });
        for (auto next = tasks_.begin(); next != tasks_.end() && workers_.size() < jobs;) {
            if (changes_lsm(next->second) && std::ranges::any_of(workers_, &Job::has_lsm)) {
                ++next;
                continue;
            }
            workers_.emplace_back(next->second);
            next = tasks_.erase(next);
        }
    }

    std::vector<Cell> finish(std::size_t jobs) {
        for (advance(jobs); !workers_.empty(); advance(jobs)) {
            wait_readable(mapped(workers_, &Worker::fd), after(Seconds{60}));
        }
        return cells_;
    }

private:
    /// The slowest go first, so that the jobs end together.
    std::multimap<std::int64_t, GroupMember, std::greater<>> tasks_;
    std::list<Job> workers_;
    std::vector<Cell> cells_;
};

/// Measures the members' cells in up to `jobs` processes at once, and earns their labels. None may
/// have a host-wide route.
std::vector<Cell> measure_side_by_side(const EngineGroup& members, std::size_t jobs) {
    std::ranges::for_each(members, load_and_control);
    Pool pool;
    EngineGroup alone;
    for (const GroupMember& member : members) {
        // While this process makes one engine's baseline, the others try the engines before it.
        const auto checkpoint = member.target->on_launch;
        member.target->on_launch = [&](const Launch& launch) {
            checkpoint(launch);
            pool.advance(jobs - 1);
        };
        const std::int64_t launch = make_baselines(member);
        member.target->on_launch = checkpoint;
        GroupMember together{{}, member.target};
        for (const CellPlan* cell : member.cells) {
            if (must_run_alone({{cell}, member.target})) {
                alone.push_back({{cell}, member.target});
            } else if (member.target->engine().concurrent) {
                pool.add(launch, {{cell}, member.target});
            } else {
                together.cells.push_back(cell);
            }
        }
        if (!together.cells.empty()) {
            pool.add(launch * std::ssize(together.cells), together);
        }
        pool.advance(jobs - 1);
    }
    std::vector<Cell> cells = pool.finish(jobs);
    append(cells, measure_group(alone));
    // Earning a label takes a search for the cause, whatever the time for one.
    for (GroupMember member : members) {
        std::erase_if(member.cells, std::not_fn(is_of_lsm));
        earn_labels({member}, cells);
    }
    return cells;
}

std::vector<Cell> measure_in_turn(const EngineGroup& group) {
    std::vector<Cell> cells = measure_group(group);
    earn_labels(group, cells);
    return cells;
}

void note_deployment(const GroupMember& member, Cell& cell) {
    const Trial* answer = answering_trial(cell);
    const auto plan = std::ranges::find(member.cells, cell.layer.id, &CellPlan::layer);
    if (answer == nullptr || plan == member.cells.end()) {
        return;
    }
    if (const auto placement = placement_of(*member.target, **plan, *answer)) {
        Strings& lines = cell.trials.at(answer - cell.trials.data()).to_deploy;
        try {
            lines = deployment_lines(*placement, member.target->oci_spec());
        } catch (const Error& error) {
            // A daemon's file may have changed since the trial, whose verdict still stands.
            lines = {"not known: " + printable(error.what())};
        }
    }
}

/// Finishes each engine's record. No job runs meanwhile.
void settle(const EngineGroup& group, std::vector<Cell> cells, const Plan& plan, Results& results) {
    for (const GroupMember& member : group) {
        EngineUnderTest& target = *member.target;
        std::vector<Cell> own;
        for (Cell& cell : cells) {
            if (cell.engine == target.engine().name) {
                conclude(cell);
                note_deployment(member, cell);
                own.push_back(cell);
            }
        }
        std::optional<StackRecord> stack;
        if (target.available() && !target.baseline(target.launcher_for({})).fault) {
            if (plan.request.stacks) {
                stack = measure_working_stack(member, own);
            } else {
                note_exposure(target, {});
            }
        }
        results.hosts.at(0).engines.push_back(target.finish(own, stack));
    }
    std::ranges::move(cells, std::back_inserter(results.cells));
}

void measure_with(Rig& rig, const Plan& plan, Results& results) {
    const Checkpoint checkpoint(plan, "");
    announce_resuming(plan, checkpoint.has_launches());
    std::list<EngineUnderTest> targets;
    // A launch waits for about a third of its time.
    const auto jobs = plan.request.jobs > 0 ? static_cast<std::size_t>(plan.request.jobs)
                                            : usable_cores() * 3 / 2;
    EngineGroup side_by_side;
    EngineGroup in_turn;
    EngineGroup sharing;
    for (const EnginePlan& each : plan.engines) {
        GroupMember member{{}, &targets.emplace_back(rig, each.engine, each.launcher)};
        checkpoint.attach(*member.target);
        for (const CellPlan& cell : each.cells) {
            member.cells.push_back(&cell);
        }
        if (each.engine.has_host_wide_route() || each.engine.image) {
            sharing.push_back(member);
        } else {
            // Unasked, only an engine that is known to share nothing runs beside another.
            (jobs > 1 && (plan.request.jobs > 0 || each.engine.concurrent) ? side_by_side : in_turn)
                .push_back(member);
        }
    }
    settle(side_by_side, measure_side_by_side(side_by_side, jobs), plan, results);
    for (const GroupMember& member : in_turn) {
        settle({member}, measure_in_turn({member}), plan, results);
    }
    // What touches host-wide state runs with nothing beside it.
    settle(sharing, measure_in_turn(sharing), plan, results);
    checkpoint.discard();
}

} // namespace

MeasureResult measure(Plan plan) {
    // A cell that no policy works on still gets its search. Why a stock policy fails where another
    // works decides nothing.
    if (plan.request.cause_time < 0 &&
        std::ranges::all_of(
            plan.request.policies, [](const std::string& each) { return each == "default"; })) {
        plan.options.cause_time = {};
    }
    MeasureResult measured = with_plan(plan, Measurement::run, [&](Rig& rig, Results& results) {
        measure_with(rig, plan, results);
    });
    put_in_order(measured.results, engine_names(plan));
    return measured;
}

} // namespace stackrig
