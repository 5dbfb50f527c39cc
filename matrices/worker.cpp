#include "matrices/worker.hpp"

#include "host/error.hpp"
#include "results/json.hpp"

namespace stackrig {

Worker::Worker(EngineUnderTest& target, const Work& work)
    : target_(target), child_([&] { return carry_out(work); }, SIGTERM) {}

std::optional<std::vector<Cell>> Worker::hand_in(Deadline deadline) {
    const auto exit = child_.wait(deadline);
    if (!exit) {
        return std::nullopt;
    }
    // A child that a signal stops exits as a shell does.
    if (constexpr int signal_base = 128; exit->code > signal_base) {
        throw Interrupted(exit->code - signal_base);
    }
    if (!exit->ok()) {
        throw Error("one of the jobs failed with " + exit->text());
    }
    const RunPart part = parse_run_part(read_from_start(file_));
    target_.take_in(part);
    return part.cells;
}

int Worker::carry_out(const Work& work) const {
    target_.rig().allow_for_other_jobs();
    const Evidence& evidence = target_.evidence();
    const auto known = std::ssize(evidence.launches);
    const std::vector<Cell> cells = work();
    const RunPart part{
        evidence.placed, {evidence.launches.begin() + known, evidence.launches.end()}, cells};
    return write_all(file_.get(), to_json_text(part)) ? 0 : 1;
}

} // namespace stackrig
