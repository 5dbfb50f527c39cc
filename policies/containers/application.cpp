#include "policies/containers/application.hpp"

#include "host/error.hpp"
#include "policies/document.hpp"

namespace stackrig {

void Application::add_secret(const std::string& secret_name, const std::string& value) {
    for (const std::string& line : split(value, "\r\n")) {
        // A switch hides nothing, and its word stands in many a message.
        if (line != "true" && line != "false") {
            secrets.try_emplace(line, "{" + secret_name + "}");
        }
    }
}

void Application::add_secrets_among(const Strings& words, const std::string& text) {
    for (const std::string& word : split(join(words, " "), " \t\n\"'")) {
        if (!contains(text, word) && word != "/bin/sh") {
            add_secret("argument", word);
        }
    }
    // A shorter one is more likely a word such as "start", which the rig's own sentences have.
    constexpr std::size_t shortest = 6;
    for (std::size_t i = 1; i < words.size(); ++i) {
        const std::string value =
            words[i].substr(words[i].starts_with('-') ? words[i].find('=') + 1 : 0);
        if (value.size() >= shortest && !starts_with_any(value, {"-", "/"})) {
            secrets.try_emplace(value, "{argument}");
        }
    }
}

void Application::depend_on(const Application& other) {
    for (const std::string& image : other.images) {
        add_once(images, image);
    }
    append(shared, other.shared);
    data.insert(other.data.begin(), other.data.end());
    written.insert(other.written.begin(), other.written.end());
    secrets.insert(other.secrets.begin(), other.secrets.end());
}

std::string Application::without_secrets(std::string text, std::size_t shortest) const {
    // One secret may be a part of another.
    Strings values = mapped(secrets, [](const auto& each) { return each.first; });
    std::ranges::stable_sort(values, std::greater(), &std::string::size);
    for (const std::string& value : values) {
        text = value.size() < shortest ? text : replace_all(text, value, secrets.at(value));
    }
    return text;
}

void reject_wrong_type(const Application& application, const std::exception& error) {
    throw InputError(application.file.string() + ":1: a field has the wrong type for its engine (" +
                     error.what() + "); correct it");
}

Strings health_command(const Strings& test) {
    if (test.empty() || test[0] == "NONE") {
        return {};
    }
    const Strings words(test.begin() + 1, test.end());
    return test[0] == "CMD" ? words : Strings{"/bin/sh", "-c", join(words, " ")};
}

ImageConfig parse_image_config(const std::string& text) {
    const Node root = parse_json(R"({"images": )" + text + "}", "the image's description").root;
    const Node& image = root.at("images").list().at(0);
    const auto words = [&](const Strings& keys) {
        const Node* list = image.below(keys);
        return list == nullptr ? Strings{} : list->strings();
    };
    // Podman has the health check at the top.
    const Strings test = words({"Healthcheck", "Test"});
    return {words({"Config", "Entrypoint"}), words({"Config", "Cmd"}),
            health_command(test.empty() ? words({"Config", "Healthcheck", "Test"}) : test)};
}

Strings command_of(const Application& application, const ImageConfig& image) {
    // The image's arguments are for its own entrypoint.
    return with(application.entrypoint.value_or(image.entrypoint),
                application.command.value_or(application.entrypoint ? Strings{} : image.command));
}

} // namespace stackrig
