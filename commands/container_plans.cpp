#include "commands/container_plans.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_file.hpp"
#include "engines/image_archive.hpp"
#include "host/mounts.hpp"
#include "host/progress.hpp"
#include "matrices/check.hpp"
#include "policies/containers/application.hpp"
#include "policies/containers/readers.hpp"

namespace stackrig {
namespace {

/// A file's tool does not say which others it has read, so each that the file names goes along.
void add_named_files(const fs::path& file, Plan& plan) {
    const fs::path directory = fs::absolute(file).parent_path();
    const std::string text = read_or_empty(file);
    Strings words = split(text, " \t\r\n\"':,=[]{}");
    std::erase_if(words, [&](const std::string& word) {
        return word.starts_with('/') || word == ".." ||
               ((word == "." || word == "./") && !contains(text, word + ":/"));
    });
    const std::string stem = file.stem();
    append(words,
           {".env", "compose.override.yaml", "compose.override.yml", "docker-compose.override.yaml",
            "docker-compose.override.yml", "container.d", stem + ".container.d",
            stem.substr(0, stem.find_first_of("-@") + 1) + ".container.d"});
    for (const std::string& word : words) {
        std::error_code ignored;
        const fs::path path = (directory / word).lexically_normal();
        if (fs::exists(path, ignored) && !has(plan.files, path)) {
            plan.files.push_back(path);
            if (path.filename() == ".env" ||
                has(split(".yaml .yml .volume .network .container"), path.extension().native())) {
                add_named_files(path, plan);
            }
        }
    }
    for (const std::string& rest : split(" " + text, "$")) {
        const Strings names = split(rest, "{}:-?+/ \t\r\n\"',]");
        if (!names.empty() && names[0] != "PATH" &&
            !environment_variable(names[0].c_str()).empty()) {
            add_once(plan.variables, names[0] + "=" + environment_variable(names[0].c_str()));
        }
    }
}

void save_image(const std::string& image, const fs::path& archive, Plan& plan) {
    for (const std::string& name : shipped_names("engines")) {
        const Engine engine = load_engine(name);
        if (engine.image && !engine.image->save.empty() && engine.user.empty() &&
            find_program(engine.image->save[0]) &&
            run({expand(engine.image->save, {{"image", {image}}, {"archive", {archive}}})},
                Seconds{1800})
                .ok()) {
            plan.request.images.push_back(archive);
            plan.files.push_back(archive);
            return;
        }
    }
}

} // namespace

std::optional<Origin::Form> application_form_in(const Request& request) {
    for (const std::string& name : request.policies) {
        const auto form = container_form_of(find_source("policies", "policy", name));
        if (form && form != Origin::Form::containers_conf) {
            return form;
        }
    }
    return std::nullopt;
}

void choose_usual_engine(Request& request) {
    const auto form = application_form_in(request);
    for (const std::string& name : shipped_names("engines")) {
        if (form && request.engines.empty() && request.units.empty() && request.command.empty()) {
            const Engine engine = load_engine(name);
            if (engine.applications.contains(*form) && engine.applications.at(*form).is_usual) {
                request.engines = {name};
            }
        }
    }
}

bool changes_launch(const Plan& plan) {
    const bool has_client = plan.engines.front().engine.uses("engine-args");
    return std::ranges::any_of(plan.request.engine_arguments, [&](const std::string& word) {
        return !has_client || (!word.starts_with('-') && contains(word, "="));
    });
}

Plan plan_without_reading(const MeasureOptions& options, const Invocation& invocation) {
    MeasureOptions bare = options;
    bare.request.policies = {"default"};
    bare.request.container.clear();
    Plan plan = without_policies(plan_for(bare, invocation));
    plan.request.policies = options.request.policies;
    plan.request.container = options.request.container;
    plan.request.layers = options.request.layers;
    plan.request.routes = options.request.routes;
    plan.files.insert(plan.files.end(), plan.request.policies.begin(), plan.request.policies.end());
    plan.arguments = invocation.recorded(plan.request);
    return plan;
}

void pack_project(Plan& plan, const fs::path& folder) {
    const Request request = plan.request;
    for (const std::string& file : filtered(request.policies, names_a_file)) {
        add_named_files(file, plan);
    }
    Strings images;
    try {
        Strings names = request.container.empty() ? containers_of(request.policies) : Strings{};
        for (const std::string& name : names.empty() ? Strings{request.container} : names) {
            const PolicyFile file = load_container(request.policies, name);
            append(plan.files, file.attachments);
            std::ranges::for_each(file.application->images,
                                  [&](const auto& each) { add_once(images, each); });
            // The other host's own system must stay as it is.
            std::ranges::copy_if(
                file.application->data, std::back_inserter(plan.files), [](const fs::path& path) {
                    return fs::exists(path) && path.native() != "/tmp" &&
                           !starts_with_any(path.native() + "/",
                                            split("/dev/ /lib/ /proc/ /run/ /sys/ /usr/ /var/log/ "
                                                  "/var/run/ /etc/localtime/"));
                });
        }
    } catch (const MissingTool&) {
        return;
    }
    const Strings given = mapped(plan.options.image_archives, [](const fs::path& archive) {
        return join(mapped(images_saved_in(archive), [](const auto& each) { return each.first; }),
                    " ");
    });
    for (int number = 0; const std::string& image : request.fields_only ? Strings{} : images) {
        if (!contains(join(given, " "), image)) {
            progress("saving the image " + image);
            save_image(image, folder / (std::to_string(number++) + ".tar"), plan);
        }
    }
}

} // namespace stackrig
