#include "search/earlier_policy.hpp"

#include "host/text.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"
#include "search/variation.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

const std::string earlier_reason = "the earlier policy";

Strings allowed_calls(const SeccompRule& rule) {
    return names_in(~forbidden_by(rule));
}

/// The rules of a learned profile or module, one to a line, without comments and with no name of
/// its own. Nothing if the rig did not learn it.
std::optional<Strings> learned_rules(const Rule& rule) {
    const LsmSource* source = source_of(rule);
    if (source == nullptr || !contains(source->text.substr(0, 30), "Learned by stackrig")) {
        return std::nullopt;
    }
    const bool is_profile = layer_of(rule) == LayerId::apparmor;
    Strings rules;
    for (const std::string& line : split(source->text, "\n")) {
        const std::string bare =
            replace_all(trim(line.substr(0, line.find(is_profile ? " # " : ";"))),
                        fs::path(source->name).stem().string() + "_", "@_");
        if (is_profile ? line.starts_with("  ") && !bare.empty() && !bare.starts_with("@{")
                       : starts_with_any(bare, {"(allow @_t ", "(optional @_stackrig"})) {
            rules.push_back(bare);
        }
    }
    return rules;
}

Strings missing_from(const Strings& known, Strings all) {
    std::erase_if(all, [&](const std::string& each) { return has(known, each); });
    return all;
}

template <typename LsmRule>
std::optional<Rule> with_earlier_rules(LsmRule rule, const Rule& earlier) {
    const auto own = learned_rules(rule);
    const auto others = learned_rules(earlier);
    if (!own || !others) {
        const LsmSource* source = source_of(earlier);
        return !own && source != nullptr && rule.source && source->text == rule.source->text
                   ? std::optional<Rule>(rule)
                   : std::nullopt;
    }
    constexpr bool is_profile = std::is_same_v<LsmRule, AppArmorRule>;
    std::string more;
    for (const std::string& line : missing_from(*own, *others)) {
        more += is_profile ? fmt::format("  {:<46} # {}\n", line, earlier_reason)
                           : fmt::format("{} ; {}\n", line, earlier_reason);
    }
    std::string& text = rule.source->text;
    text.insert(is_profile ? text.rfind('}') : text.size(),
                replace_all(more, "@_", fs::path(rule.source->name).stem().string() + "_"));
    rule.probe = std::get<LsmRule>(earlier).probe.empty() ? "" : rule.probe;
    return rule;
}

Strings words_of_key(const SettingsRule& rule, const std::string& key) {
    Strings words;
    for (const OtherSetting& each : rule.settings) {
        append(words, each.key == key ? split(each.value) : Strings{});
    }
    return words;
}

/// `rule` is one setting, with any that must come with it.
std::optional<Rule> no_stricter(SettingsRule rule, const SettingsRule& earlier) {
    OtherSetting& setting = rule.settings.front();
    const Strings own = split(setting.value);
    const Strings old = words_of_key(earlier, setting.key);
    Strings words = own;
    if (setting.key == "RestrictAddressFamilies") {
        append(words, missing_from(own, old));
    } else if (own == Strings{"any"} || old == Strings{"any"}) {
        words = own == Strings{"any"} ? old : own;
    } else if (!has(old, "strict") && !(setting.key == "ProtectHome" && has(old, "yes"))) {
        words = missing_from(missing_from(old, own), own);
    }
    if (old.empty() || words.empty()) {
        return std::nullopt;
    }
    setting.value = join(words, " ");
    for (const std::string& path : setting.key == "ProtectSystem"
                                       ? missing_from(words_of_key(rule, "ReadWritePaths"),
                                                      words_of_key(earlier, "ReadWritePaths"))
                                       : Strings{}) {
        rule.settings.push_back({.key = "ReadWritePaths",
                                 .value = path,
                                 .place = "learned",
                                 .comment = "Needed for " + earlier_reason + "."});
    }
    return rule;
}

Strings lines_in(const SettingsRule& rule) {
    return mapped(rule.settings, &OtherSetting::text);
}

/// Empty if `now` allows nothing more.
std::string what_is_new(const Rule& earlier, const Rule& now) {
    const auto listed = [](const char* verb, const Strings& names) {
        return names.empty() ? "" : fmt::format("{} {}. ", verb, first_few(names, 40));
    };
    if (const auto* filter = std::get_if<SeccompRule>(&now)) {
        return listed("It now allows", missing_from(allowed_calls(std::get<SeccompRule>(earlier)),
                                                    allowed_calls(*filter)));
    }
    if (const auto* cap_drop = std::get_if<CapDropRule>(&now)) {
        return listed("It now keeps", capability_names(std::get<CapDropRule>(earlier).dropped &
                                                       ~cap_drop->dropped));
    }
    if (const auto* settings = std::get_if<SettingsRule>(&now)) {
        const Strings old = lines_in(std::get<SettingsRule>(earlier));
        return listed("It no longer has", missing_from(lines_in(*settings), old)) +
               listed("It now has", missing_from(old, lines_in(*settings)));
    }
    if (const auto old = learned_rules(earlier); old && learned_rules(now)) {
        return replace_all(
            replace_all(listed("It now has", missing_from(*old, *learned_rules(now))), ",,", ","),
            ",. ", ". ");
    }
    const Layer& own = layer(layer_of(now));
    return own.describe(earlier) == own.describe(now)
               ? ""
               : fmt::format("It was {}, and is now {}.", own.describe(earlier), own.describe(now));
}

} // namespace

const Policy* EarlierPolicy::of(LayerId layer) const {
    return first_with(policies_, layer, &Policy::layer);
}

void EarlierPolicy::add_calls(Needs& calls) const {
    const Policy* policy = of(LayerId::seccomp);
    for (const std::string& call :
         policy == nullptr ? Strings{} : allowed_calls(std::get<SeccompRule>(policy->rule))) {
        calls.try_emplace(call, earlier_reason);
    }
}

std::optional<Rule> EarlierPolicy::widen(Rule rule) const {
    if (!exists()) {
        return rule;
    }
    const Policy* policy = of(layer_of(rule));
    if (policy == nullptr) {
        return std::nullopt;
    }
    const Rule& earlier = policy->rule;
    using Widened = std::optional<Rule>;
    return std::visit(
        Overloaded{
            [&](const SeccompRule& own) -> Widened {
                const Strings lacking =
                    missing_from(allowed_calls(own), allowed_calls(std::get<SeccompRule>(earlier)));
                return lacking.empty() ? own : allowing(own, lacking);
            },
            [&](const AppArmorRule& own) { return with_earlier_rules(own, earlier); },
            [&](const SELinuxRule& own) { return with_earlier_rules(own, earlier); },
            [&](const UserNsRule& own) {
                return own.map == std::get<UserNsRule>(earlier).map ? Widened(own) : std::nullopt;
            },
            [&](const CapDropRule& own) -> Widened {
                const auto& old = std::get<CapDropRule>(earlier);
                const CapabilitySet dropped = own.dropped & old.dropped;
                return CapDropRule{dropped, (own.regained | old.regained) & dropped};
            },
            [](const NoNewPrivsRule& own) -> Widened { return own; },
            [&](const PidsMaxRule& own) -> Widened {
                return PidsMaxRule{std::max(own.max, std::get<PidsMaxRule>(earlier).max)};
            },
            [&](const SettingsRule& own) {
                return no_stricter(own, std::get<SettingsRule>(earlier));
            },
        },
        rule);
}

Remarks EarlierPolicy::difference_from(const Stack& stack) const {
    Remarks rows;
    for (const Policy& earlier : policies_) {
        const auto now = std::ranges::find(
            stack, earlier.layer(), [](const Placement& each) { return each.policy.layer(); });
        const std::string change = now == stack.end() ? "It is left out now."
                                                      : what_is_new(earlier.rule, now->policy.rule);
        rows.emplace_back(name_of(earlier.layer()), change.empty() ? "No change." : trim(change));
    }
    return rows;
}

} // namespace stackrig
