#include "engines/secrets.hpp"

#include "host/files.hpp"

namespace stackrig {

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
