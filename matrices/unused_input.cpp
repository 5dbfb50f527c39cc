#include "matrices/unused_input.hpp"

#include "host/error.hpp"
#include "layers/layer.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

bool runs_an_image(const Engine& engine) {
    return engine.image || engine.uses("image");
}

/// A label has one text, so of two files that define it only the last would be loaded.
void require_every_text(const Plan& plan) {
    for (const std::string& file : plan.request.policies) {
        // Only a file that was joined to another's label has no policy of its own.
        if (std::ranges::any_of(plan.policies,
                                [&](const Policy& each) { return has(each.files, file); })) {
            continue;
        }
        for (const Policy& alone :
             load_policies({file}, PolicyUse::each_alone, plan.request.container).policies) {
            const auto has_text = [&](const Policy& each) {
                const LsmSource* source = source_of(each.rule);
                return source != nullptr && source->text == source_of(alone.rule)->text;
            };
            if (alone.origin.form == Origin::Form::lsm &&
                std::ranges::none_of(plan.policies, has_text)) {
                throw InputError(fmt::format("{}: another --policy defines '{}' too, and would "
                                             "take its place; check each by itself",
                                             file, alone.name));
            }
        }
    }
}

} // namespace

Strings unused_flags(const Plan& plan) {
    const Request& request = plan.request;
    Strings sentences;
    const auto note = [&](const char* flag, bool given, const char* why, const auto& uses) {
        Strings names;
        for (const EnginePlan& each : plan.engines) {
            if (given && !uses(each.engine)) {
                names.push_back(each.engine.name);
            }
        }
        if (!names.empty()) {
            sentences.push_back(
                fmt::format("{} has no effect on {}, where {}", flag, join(names, ", "), why));
        }
    };
    const auto has_containers = [](const Policy& each) {
        return each.origin.is_a_containers() || each.origin.form == Origin::Form::seccomp_profile;
    };
    if (!request.container.empty() && std::ranges::none_of(plan.policies, has_containers) &&
        std::ranges::none_of(plan.other_settings, has_containers)) {
        sentences.emplace_back("--container has no effect, since no --policy describes containers");
    }
    note("--image", !request.images.empty(), "no image is run", runs_an_image);
    note("--rootfs", !request.rootfs.empty(), "that directory is not the root",
         [&](const Engine& engine) {
             return engine.uses_rootfs() || (runs_an_image(engine) && request.images.empty());
         });
    note(request.load.empty() ? "--workload" : "--load",
         !request.workload.empty() || !request.load.empty(), "the command is its own workload",
         [](const Engine& engine) { return engine.shape != Engine::Shape::command; });
    return sentences;
}

Strings unused_binaries(const Strings& given, const Plan& plan) {
    const auto is_for_lab = [](const EnginePlan& each) { return !each.engine.lab.given.empty(); };
    if (given.empty() || !plan.request.binaries.empty() ||
        std::ranges::any_of(plan.engines, is_for_lab)) {
        return {};
    }
    return {"--binary has no effect, since these engines need nothing that is in " +
            join(given, ", ")};
}

bool is_later_alternative(const Policy& policy, const std::vector<Policy>& policies) {
    // Files that have the same policy share one entry, which has its place in the first of them.
    const auto follows_another_in = [&](const std::string& file) {
        return std::any_of(policies.data(), &policy, [&](const Policy& earlier) {
            return earlier.layer() == policy.layer() &&
                   (earlier.files.front() == file || earlier.files == policy.files);
        });
    };
    return policy.origin.form == Origin::Form::own &&
           std::ranges::all_of(policy.files, follows_another_in);
}

Strings left_out_of_check(const Plan& plan) {
    if (plan.request.policies.size() > 1) {
        require_every_text(plan);
    }
    Strings sentences;
    for (const Policy& policy : plan.policies) {
        const bool chosen = has(plan.layers, policy.layer());
        if (policy.layer() != LayerId::settings &&
            (!chosen || is_later_alternative(policy, plan.policies))) {
            sentences.push_back(
                fmt::format("{}: the {} policy '{}' is not checked, since {}",
                            join(policy.files, ", "), name_of(policy.layer()), policy.name,
                            chosen ? "a check takes a file's first policy of each layer"
                                   : "--layer leaves it out"));
        }
    }
    return sentences;
}

} // namespace stackrig
