#include "reports/reasons.hpp"

#include "host/error.hpp"

#include <cerrno>
#include <fmt/format.h>

namespace stackrig {
namespace {

std::string impairment_text(const Impairment& each) {
    const std::string program = each.program.empty() ? "a process" : each.program;
    switch (each.kind) {
        using enum Impairment::Kind;
    case filtered_call:
        return fmt::format("{}'s {} is now refused", program, each.name);
    case refused_call:
        return fmt::format("{}'s {}{} is now refused ({})", program, each.name,
                           each.detail.empty() ? "" : " of " + each.detail,
                           each.error == ENOENT ? "a mount hides it" : errno_text(each.error));
    case setuid_ignored:
        return fmt::format("the setuid or setgid program {} no longer changes its ID", each.detail);
    case task_limit:
        return program + " has hit the limit on tasks";
    case failed_process:
        return fmt::format("{} now fails ({})", program, each.detail);
    case program_not_run:
        return program + " no longer runs";
    case call_not_made:
        if (each.name.starts_with(Effect::own_mount)) {
            return program + " now mounts fewer file systems of its own";
        }
        if (each.name == Effect::supervision) {
            return program + " no longer watches over the sandbox, whose time it may have limited";
        }
        return fmt::format("{} no longer makes any {} that succeeds{}", program, each.name,
                           each.name.starts_with("open") ? ", to write" : "");
    case call_newly_made:
        return fmt::format("{} now calls {}, which it never did without the stack", program,
                           each.name);
    case lost_function:
        return "code in the sandbox can no longer use " + each.name;
    case guests_complaint:
        break;
    }
    return "the guest now says '" + last_words(each.detail) + "'";
}

} // namespace

std::string impairments_text(const Impairments& all, const PlacesOf& places_of, std::size_t most) {
    Strings parts;
    Strings last_places;
    for (const Impairment& each : all) {
        if (parts.size() < most) {
            const Strings places = places_of ? places_of(each) : Strings{};
            const bool is_new = !places.empty() && places != last_places;
            parts.push_back(impairment_text(each) + (is_new ? ", by " + first_few(places, 2) : ""));
            last_places = places;
        }
    }
    return printable(join(parts, "; ") +
                     (all.size() > most ? fmt::format("; and {} more", all.size() - most) : ""));
}

std::string flags_to_accept(const Verdict& verdict) {
    Strings names;
    for (const Difference& loss : verdict.losses) {
        constexpr std::size_t few = 3;
        append(names, loss.is_a_set() && loss.values.size() <= few
                          ? loss.values
                          : Strings{word_for(loss.aspect)});
    }
    if (verdict.outcome == Outcome::degrades) {
        names = distinct(verdict.why.impairments, &Impairment::name);
    }
    return printable(join(
        distinct(names, [](const auto& name) { return "--accept " + shell_quote(name); }), " "));
}

} // namespace stackrig
