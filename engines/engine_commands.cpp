#include "engines/engine_commands.hpp"

#include "host/files.hpp"

#include <algorithm>

namespace stackrig {
namespace {

const std::string& read_pointer(const Node& node) {
    if (!is_json_pointer(node.text())) {
        node.fail("'" + node.key() + "' is a JSON pointer into the reply; write it as in /vm/id");
    }
    return node.text();
}

HttpStep read_http(const Node& table, const Strings& placeholders) {
    static const Strings methods{"GET", "POST", "PUT", "PATCH", "DELETE"};
    table.allow_keys({"method", "url", "socket", "headers", "json", "keep", "output"});
    HttpStep step;
    step.request = {.method = table.find("json") == nullptr ? "GET" : "POST",
                    .url = table.at("url").text(),
                    .socket = table.text_or("socket"),
                    .headers = read_template(table, "headers", placeholders),
                    .body = table.text_or("json")};
    if (const Node* method = table.find("method")) {
        step.request.method = methods[method->choice("method", methods)];
    }
    if (!step.request.url.starts_with("http://") && !step.request.url.starts_with("https://")) {
        table.at("url").fail("'url' is no HTTP address; start it with http:// or https://");
    }
    if (!step.request.body.empty() && !is_json(step.request.body)) {
        table.at("json").fail("'json' is not JSON; mend it, and keep placeholders inside strings");
    }
    for (const char* key : {"url", "socket", "json"}) {
        if (const Node* node = table.find(key)) {
            check_placeholders(*node, node->text(), placeholders);
        }
    }
    for (const Node& member : table.members_at("keep")) {
        if (has(placeholders, member.key()) || !is_placeholder_name(member.key())) {
            member.fail("'" + member.key() +
                        "' cannot be kept under that name; choose one "
                        "that is not taken, of small letters and dashes");
        }
        step.keep[member.key()] = read_pointer(member);
    }
    if (const Node* output = table.find("output")) {
        step.output = read_pointer(*output);
    }
    return step;
}

/// Reads steps in the order in which they are taken, so each may use what those before it kept.
class StepReader {
public:
    StepReader(Strings placeholders, const Engine& engine) : known_(std::move(placeholders)) {
        for (const Secret& secret : engine.secrets) {
            secrets_.push_back(secret.name);
        }
    }

    std::optional<Step> read(const Node* node, const Strings& more = {}) {
        if (node == nullptr) {
            return std::nullopt;
        }
        if (!node->is_table()) {
            return read_words(*node, with(known_, more));
        }
        // Any user can read a command's words, so only a call may spell out a secret.
        HttpStep step = read_http(*node, with(with(known_, more), secrets_));
        for (const auto& [name, pointer] : step.keep) {
            known_.push_back(name);
        }
        return step;
    }

    static Template read_words(const Node& node, const Strings& placeholders) {
        Template words = node.strings();
        if (words.empty() || words[0].empty()) {
            node.fail("'" + node.key() + "' is empty; give it words, or remove it");
        }
        for (const std::string& word : words) {
            check_placeholders(node, word, placeholders);
        }
        return words;
    }

private:
    Strings known_;
    Strings secrets_;
};

void check_shape(const Node& table, const Engine& engine) {
    const bool staged = !engine.start.empty();
    if (staged == !engine.run.empty() || staged != engine.exec.has_value() ||
        (!staged && engine.stop)) {
        table.fail("give either 'run', or 'start' and 'exec' with 'ready' and 'stop' as needed");
    }
    if (!staged && !engine.create.empty() && !engine.ready) {
        table.at("create").fail("nothing says when 'run' can take these steps; add 'ready'");
    }
    const std::string words = join(staged ? words_of(*engine.exec) : engine.run, " ");
    if (!contains(words, "{workload}") && !contains(words, "{script}") &&
        (staged || (engine.oci_spec.empty() && !engine.uses("initramfs")))) {
        table.at(staged ? "exec" : "run")
            .fail("the command never runs the workload; add {workload}, or {script} to a call");
    }
}

} // namespace

void check_placeholders(const Node& node, const std::string& text, const Strings& placeholders) {
    for (const std::string& name : placeholders_in(text)) {
        if (!has(placeholders, name)) {
            node.fail(unknown_name("placeholder", name, placeholders));
        }
        if ((name == "workload" || name == "options" || name == "engine-args") &&
            text != "{" + name + "}") {
            node.fail("{" + name + "} stands for several words; make it a word of its own");
        }
    }
}

Template read_template(const Node& table, std::string_view key, const Strings& placeholders) {
    const Node* node = table.find(key);
    return node == nullptr ? Template{} : StepReader::read_words(*node, placeholders);
}

void read_commands(const Node& table, const Strings& placeholders, const Strings& constants,
                   Engine& engine) {
    table.allow_keys({"before-run", "after-run", "prepare", "run", "start", "ready", "create",
                      "exec", "exec-takes-input", "stop", "tidy", "cleanup", "neighbours",
                      "oci-spec"});
    engine.prepare = read_template(table, "prepare", placeholders);
    engine.run = read_template(table, "run", with(placeholders, {"options", "workload", "script"}));
    engine.start = read_template(table, "start", with(placeholders, {"options"}));
    engine.shape = engine.start.empty() ? Engine::Shape::one_shot : Engine::Shape::life_cycle;

    StepReader reader(placeholders, engine);
    engine.ready = reader.read(table.find("ready"));
    if (const Node* create = table.find("create")) {
        for (const Node& step : create->list()) {
            engine.create.push_back(reader.read(&step).value());
        }
    }
    engine.exec = reader.read(table.find("exec"), {"workload", "script"});
    engine.stop = reader.read(table.find("stop"));
    const Node* input = table.find("exec-takes-input");
    engine.exec_takes_input = (input == nullptr || input->flag()) &&
                              !(engine.exec && std::holds_alternative<HttpStep>(*engine.exec));

    engine.tidy = read_template(table, "tidy", placeholders);
    engine.cleanup = read_template(table, "cleanup", placeholders);
    // After a crash, only words that need nothing from the run itself can be replayed.
    if (const auto* stop = engine.stop ? std::get_if<Template>(&*engine.stop) : nullptr;
        engine.cleanup.empty() && stop != nullptr &&
        std::ranges::all_of(placeholders_in(join(*stop, " ")),
                            [&](const std::string& name) { return has(placeholders, name); })) {
        engine.cleanup = *stop;
        engine.cleans_up_by_stop = true;
    }
    engine.neighbours = read_template(table, "neighbours", constants);
    engine.before_run = read_template(table, "before-run", constants);
    engine.after_run = read_template(table, "after-run", constants);
    engine.oci_spec = read_template(table, "oci-spec", {});
    check_shape(table, engine);
}

Secrets::Secrets(const Engine& engine) {
    for (const Secret& secret : engine.secrets) {
        const std::string set = environment_variable(secret.variable.c_str());
        const std::string value = set.empty() ? random_hex(32) : set;
        values_[secret.name] = {value};
        environment_.push_back(secret.variable + "=" + value);
        if (!set.empty()) {
            given_.push_back(environment_.back());
        }
    }
}

std::string Secrets::hidden_in(std::string text) const {
    for (const auto& [name, value] : values_) {
        const std::string placeholder = "{" + name + "}";
        for (const std::string& form : spellings_of(value[0])) {
            text = replace_all(text, form, placeholder);
        }
    }
    return text;
}

} // namespace stackrig
