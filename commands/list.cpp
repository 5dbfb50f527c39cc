#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "engines/engine_file.hpp"
#include "layers/layer.hpp"
#include "matrices/matrix_file.hpp"
#include "policies/load.hpp"
#include "reports/listing.hpp"
#include "runners/placement.hpp"

namespace stackrig {
namespace {

std::vector<Section> list_shipped() {
    std::vector<Section> sections{{"Engines (--engine), and their routes (--route)", {}}};
    for (const std::string& name : shipped_names("engines")) {
        const Engine engine = load_engine(name);
        Strings routes;
        for (const Route& route : engine.routes) {
            routes.push_back(route.name);
        }
        std::string text = engine.summary + ". Routes: " + join(routes, ", ");
        text += engine.setups.empty() ? "" : ". Set-ups: @" + join(engine.setups, ", @");
        text += engine.engine_only.empty() ? "" : ". Engine-only: " + engine.engine_only;
        sections[0].rows.push_back({name, "", text});
    }
    for (const std::string& name : shipped_names("policies")) {
        Section& section = sections.emplace_back(Section{"--policy " + name, {}});
        for (const Policy& policy : load_policies({name}).policies) {
            section.rows.push_back({name_of(policy.layer()), policy.name,
                                    layer(policy.layer()).describe(policy.rule)});
        }
    }
    Section& matrices = sections.emplace_back(Section{"Matrices", {}});
    for (const std::string& name : shipped_names("matrices")) {
        matrices.rows.push_back({name, "", matrix_summary(name)});
    }
    sections.push_back(
        {"Names",
         {{"--layer", "", join(layer_names, ", ")}, {"--runner", "", join(runner_names, ", ")}}});
    return sections;
}

ExitCode list_command() {
    print(listing(list_shipped()));
    return ExitCode::measured;
}

} // namespace

Subcommand list_subcommand() {
    return {"list", "List the shipped engines, policies and matrices", list_command};
}

} // namespace stackrig
