#include "matrices/request.hpp"

#include "engines/image_archive.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "policies/containers/application.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

Milliseconds from_seconds(double seconds) {
    return std::chrono::ceil<Milliseconds>(std::chrono::duration<double>(seconds));
}

Workload chosen_workload(const Request& request) {
    if (request.load.empty()) {
        if (request.count != Request{}.count) {
            throw InputError("--count repeats one of the study's workloads; give --load too");
        }
        return {.command = request.workload, .expected = request.expect_output};
    }
    require_names("load", {request.load}, load_names);
    if (!request.workload.empty() || !request.expect_output.empty() || !request.command.empty()) {
        throw InputError("--load is the workload; leave out --workload, --expect-output and --");
    }
    const auto load =
        static_cast<Load>(std::ranges::find(load_names, request.load) - load_names.begin());
    if (load == Load::heavy && request.rootfs.empty() && request.images.empty()) {
        throw InputError("--load heavy needs a root with Python, pandas and numpy; give --rootfs "
                         "DIR, which `mmdebstrap --variant=essential --include=python3-pandas "
                         "trixie DIR` makes");
    }
    return workload_for(load, request.count);
}

void require_concurrency(const Engine& engine) {
    const bool has_sandboxes =
        engine.shape == Engine::Shape::one_shot || engine.shape == Engine::Shape::life_cycle;
    if (!has_sandboxes || !engine.exec_takes_input) {
        throw InputError("--concurrent: the rig cannot hold a workload of " + engine.name +
                         " back until the others are up; leave the flag out, and start several "
                         "from --workload");
    }
    if (!engine.concurrent) {
        throw InputError("--concurrent: the sandboxes of " + engine.name +
                         " may share a port or a device; if they do not, add `concurrent = true` "
                         "to its engine file");
    }
}

} // namespace

void require_names(const char* flag, const Strings& given, const Strings& valid) {
    for (const std::string& name : given) {
        if (!has(valid, name)) {
            throw InputError(fmt::format("--{}: {}", flag, unknown_name(flag, name, valid)));
        }
    }
}

TrialOptions options_from(const Request& request) {
    if (request.units.empty() && !request.process.empty()) {
        throw InputError("--process names the children of a service; give --unit too");
    }
    if (!request.command.empty() && request.engines.empty() && request.units.empty() &&
        !request.workload.empty()) {
        throw InputError("the command after -- is its own workload; leave --workload out");
    }
    if (!request.rootfs.empty() && !is_present(fs::path(request.rootfs) / "bin/sh") &&
        !is_present(fs::path(request.rootfs) / "usr/bin/sh")) {
        throw InputError("--rootfs " + request.rootfs +
                         ": it has no bin/sh; name a folder that holds a root file system");
    }
    TrialOptions options;
    options.workload = chosen_workload(request);
    options.fewer_restarts = request.fewer_restarts;
    options.is_throwaway = request.is_throwaway && in_lab();
    if (request.timeout > 0) {
        options.timeout = from_seconds(request.timeout);
    }
    options.rootfs = request.rootfs;
    for (const std::string& image : request.images) {
        const auto saved = images_saved_in(image);
        if (!saved.empty()) {
            options.image_archives.emplace_back(image);
        } else if (&image != request.images.data()) {
            throw InputError(
                "--image " + image +
                ": only archives from `docker save` can follow the first; give one image");
        }
        options.image = !options.image.empty() ? options.image
                        : saved.empty()        ? image
                                               : saved.begin()->first;
    }
    options.allow_restart = request.allow_restart || in_lab();
    options.allow_weaker = request.allow_weaker;
    options.accepted = request.accepted;
    options.strict = request.strict;
    options.repeat = request.repeat;
    options.concurrent = request.concurrent;
    options.cause_time = from_seconds(request.cause_time < 0 ? 15 : request.cause_time);
    return options;
}

void apply_deployment_flags(std::vector<Engine>& engines, const Request& request,
                            const PolicyFile& policies) {
    for (Engine& engine : engines) {
        engine.user = request.user.empty() ? engine.user : request.user;
        if (!engine.user.empty() && engine.shape == Engine::Shape::service && engines.size() > 1) {
            throw InputError(engine.name + " is a user's own service, and one run talks to one "
                                           "service manager; measure it by itself");
        }
        if (request.concurrent > 1) {
            require_concurrency(engine);
        }
        add_engine_arguments(engine, request.engine_arguments);
        if (const auto& application = policies.application;
            application && application->form != Origin::Form::seccomp_profile &&
            application->form != Origin::Form::containers_conf) {
            engine.application = application;
            append(engine.extra_fields, engine.oci_spec.empty() ? Strings{} : application->volumes);
        }
        for (const auto& runtime : policies.runtimes) {
            if (std::ranges::any_of(engine.routes, [&](const Route& route) {
                    return is_home(route, {runtime.first});
                })) {
                add_engine_arguments(engine, {runtime.second});
            }
        }
    }
}

} // namespace stackrig
