#include "matrices/matrix_file.hpp"

#include "engines/engine_file.hpp"
#include "engines/workload.hpp"
#include "policies/document.hpp"
#include "runners/placement.hpp"

namespace stackrig {
namespace {

Node read_matrix(const Source& source) {
    Node root = parse_toml(source.text, source.file);
    root.require_format(1);
    root.allow_keys({"format", "summary", "engines", "policies", "layers", "runners", "routes",
                     "workload", "expect-output", "load", "fewer-restarts", "stacks", "claims"});
    return root;
}

/// A file that a matrix names lies beside it.
std::string beside(const Source& matrix, const std::string& name) {
    return names_a_file(name) ? (matrix.file.parent_path() / name).string() : name;
}

/// A label, or a table with one.
Inference read_claim(const Node& cell, Inference claim) {
    // A source does not claim that evidence is missing.
    static const Strings labels(words_for<Label>().begin(), words_for<Label>().end() - 1);
    claim.layer = layer_named(cell.key()).value();
    if (cell.is_table()) {
        cell.allow_keys({"label", "route", "no-route", "definition"});
        claim.route = cell.flag_at("no-route") ? "" : cell.text_or("route", claim.route);
        claim.definition = cell.text_or("definition");
    }
    claim.label =
        static_cast<Label>((cell.is_table() ? cell.at("label") : cell).choice("label", labels));
    return claim;
}

} // namespace

void apply_matrix(Request& request, const std::string& matrix) {
    const Source source = find_source("matrices", "matrix", matrix);
    const Node root = read_matrix(source);
    const auto read = [&](const char* key, const auto& convert) {
        Strings values;
        if (const Node* node = root.find(key)) {
            for (const Node& item : node->list()) {
                values.push_back(convert(item));
            }
        }
        return values;
    };
    const auto among = [](const char* kind, const Strings& names) {
        return [=](const Node& item) { return names[item.choice(kind, names)]; };
    };
    const auto shipped_or_file = [&](const char* kind, const char* folder) {
        return [&, kind, folder](const Node& item) -> std::string {
            const std::string name = EngineName(item.text()).source;
            if (!names_a_file(name) && !has(shipped_names(folder), name)) {
                item.fail(unknown_name(kind, name, shipped_names(folder)));
            }
            return beside(source, item.text());
        };
    };
    const auto fill = [](auto& field, const auto& value) { field = field.empty() ? value : field; };

    const Strings engines = read("engines", shipped_or_file("engine", "engines"));
    // The matrix's routes are those of its own engines, some of which the flags may leave out.
    request.is_part = request.is_part || (request.routes.empty() && !request.engines.empty());
    if (request.units.empty() && request.command.empty()) {
        fill(request.engines, engines);
        if (request.engines.empty()) {
            root.fail(R"(the matrix names no engine; add a line such as engines = ["FILE.toml"])");
        }
    }
    fill(request.policies, read("policies", shipped_or_file("policy", "policies")));
    fill(request.policies, Strings{"default"});
    fill(request.layers, read("layers", among("layer", layer_names)));
    fill(request.runners, read("runners", among("runner", runner_names)));
    fill(request.routes, read("routes", [](const Node& item) { return item.text(); }));
    if (request.workload.empty() && request.load.empty()) {
        request.workload = root.text_or("workload");
        if (const Node* load = root.find("load"); load != nullptr && request.command.empty()) {
            request.load = among("load", load_names)(*load);
        }
    }
    request.fewer_restarts = request.fewer_restarts || root.flag_at("fewer-restarts");
    request.stacks = request.stacks || root.flag_at("stacks");
    fill(request.expect_output, root.text_or("expect-output"));
}

std::string matrix_summary(const std::string& matrix) {
    return read_matrix(find_source("matrices", "matrix", matrix)).text_or("summary");
}

std::vector<Inference> matrix_claims(const std::string& matrix) {
    const Source source = find_source("matrices", "matrix", matrix);
    const Node root = read_matrix(source);
    std::vector<Inference> claims;
    const Node* table = root.find("claims");
    if (table == nullptr) {
        return claims;
    }
    table->allow_keys({"source", "policy", "engines"});
    Inference common{.engine = {}, .layer = {}, .label = {}, .source = table->at("source").text()};
    common.policy_file = beside(source, table->text_or("policy"));
    for (const Node& row : table->at("engines").members()) {
        Strings keys{"version", "route", "totals"};
        append(keys, layer_names);
        row.allow_keys(keys);
        common.engine = row.key();
        common.version = row.text_or("version");
        common.route = row.text_or("route");
        for (const std::string& layer : layer_names) {
            if (const Node* cell = row.find(layer)) {
                claims.push_back(read_claim(*cell, common));
            }
        }
    }
    return claims;
}

std::vector<ClaimedTotals> matrix_totals(const std::string& matrix) {
    const Node root = read_matrix(find_source("matrices", "matrix", matrix));
    std::vector<ClaimedTotals> all;
    const Node* claims = root.find("claims");
    for (const Node& row :
         claims == nullptr ? std::vector<Node>{} : claims->members_at("engines")) {
        if (const Node* totals = row.find("totals")) {
            totals->allow_keys({"primitives", "leaks"});
            const auto count = [&](const char* key) {
                return static_cast<int>(totals->at(key).integer(0, std::ssize(probe::catalog)));
            };
            all.push_back({row.key(), count("primitives"), count("leaks")});
        }
    }
    return all;
}

} // namespace stackrig
