#pragma once

#include "probe/catalog.hpp"
#include "results/words.hpp"

namespace stackrig {

using Answer = probe::Answer;
using ProbeKind = probe::Kind;

/// Whose reach a probe shows: the workload's, or that of the engine's process on the host.
enum class Side { sandbox, engine };

/// What came of one probe.
struct ProbeAnswer {
    Answer answer = Answer::unknown;
    probe::Cause cause = probe::Cause::plumbing;
    int error = 0;

    /// Whether the host may well have the thing, and it cannot be seen from here.
    [[nodiscard]] bool is_hidden() const;
};

/// One probe of one engine, at its defaults and under the stack.
struct Exposure {
    Side from = Side::sandbox;
    ProbeKind kind = ProbeKind::primitive;
    std::string probe;
    ProbeAnswer before;
    /// Nothing if there is no stack.
    std::optional<ProbeAnswer> after;
    /// The layer or setting that made the change, if that is known.
    std::optional<std::string> by;

    /// Under the stack, if there is one.
    [[nodiscard]] const ProbeAnswer& last() const { return after ? *after : before; }
    [[nodiscard]] bool was_closed_by_stack() const {
        return before.answer == Answer::open && after && after->answer == Answer::closed;
    }
};

/// Null for a probe of a later release.
const probe::Description* description_of(const std::string& probe);

/// Whether an engine loses a protection if the probe opens: a primitive, a reach into the host, or
/// an identifier whose value can be held against the host's.
bool is_protection(const std::string& probe);

/// Whether going from one answer to the other is such a loss.
bool has_opened(const std::string& probe, const ProbeAnswer& before, const ProbeAnswer& after);

template <>
const Strings& words_for<Side>();
template <>
const Strings& words_for<Answer>();
template <>
const Strings& words_for<ProbeKind>();
template <>
const Strings& words_for<probe::Cause>();

} // namespace stackrig
