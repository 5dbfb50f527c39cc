#pragma once

#include "results/results.hpp"

namespace stackrig {

/// Whether a protection is on the engine's process. It is all that colour ever means in a view.
enum class Protection { on, partly, off, unknown };

/// What a cell says to two questions: is the layer on by default, and can I add my own, and how?
struct PlainAnswer {
    enum class Own {
        can_be_added,
        nothing_to_add,
        out_of_reach,
        beyond_launch,
        inconclusive,
        not_measured,
        not_asked
    };

    Protection protection = Protection::unknown;
    std::string by_default;
    Own own = Own::inconclusive;
    std::string how;
    /// The trial that `how` rests on, if there is one.
    const Trial* trial = nullptr;

    /// Both answers, as in "off; add it with a flag".
    [[nodiscard]] std::string text() const;
};

PlainAnswer plain_answer(const Cell& cell);

/// The trial's policy, with what a reader must know before relying on it.
std::string what_works(const Trial& trial);

/// The policy that works, or why none does. It is empty if there is no more to say.
std::string answer_detail(const Cell& cell);

/// What the cells add up to, in a sentence or two.
std::string summary_text(const Results& results);

/// What to do about them.
std::string next_step_text(const Results& results);

/// Not even the engine's default could be read.
bool is_unmeasured(const Cell& cell);

/// What was not measured, and why. Cells that have one reason share a note.
Strings unmeasured_notes(const Results& results);

} // namespace stackrig
