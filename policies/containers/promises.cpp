#include "policies/containers/promises.hpp"

#include "host/files.hpp"
#include "host/process.hpp"
#include "layers/capabilities.hpp"

#include <charconv>
#include <cmath>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

namespace stackrig {
namespace {

std::optional<double> quantity_in(const std::string& text, bool is_decimal = false) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    const std::string unit = lower_case(trim(end));
    const auto power = std::string_view("bkmgtp").find(unit.empty() ? 'b' : unit[0]);
    if (error != std::errc{} || power == std::string_view::npos || !std::isfinite(number)) {
        return std::nullopt;
    }
    return number * std::pow(is_decimal && !contains(unit, "i") ? 1000 : 1024, power);
}

/// The kernel rounds a limit up to a multiple of `step`. One below `least` stands for none.
Promises limit(const std::string& name, std::optional<double> most, double least, double step = 1) {
    if (!most) {
        return {Promise{}};
    }
    if (*most < least || *most >= 0x1p62) {
        return {};
    }
    return {{.kind = Promise::Kind::limit,
             .value = name,
             .most = static_cast<std::int64_t>(std::ceil(*most / step) * step)}};
}

} // namespace

Promises memory_promises(const std::string& size, bool is_decimal) {
    return limit("memory.max", quantity_in(size, is_decimal), 1);
}

Promises swap_promises(const std::string& size) {
    return limit("memory.swap.max", quantity_in(size), 1);
}

Promises cpu_promises(const std::string& cpus) {
    constexpr double period = 100'000;
    // Kubernetes counts in thousandths, and its kubelet gives no less than ten of them.
    const bool is_milli = cpus.ends_with('m');
    const auto count = quantity_in(cpus.substr(0, cpus.size() - (is_milli ? 1 : 0)));
    return limit("cpu.max", count ? *count * period / (is_milli ? 1000 : 1) : count, 1, 1000);
}

Promises rlimit_promises(const std::string& name, const std::string& hard) {
    return limit("RLIMIT_" + replace_all(upper_case(name), "RLIMIT_", ""), quantity_in(hard), 0);
}

Promises mount_promises(const std::string& point, const Strings& options) {
    constexpr double kib_in_page = 4;
    Promises all;
    for (const std::string& option : options) {
        const std::string name = option.substr(0, option.find('='));
        const std::string value = option.substr(std::min(name.size() + 1, option.size()));
        const auto amount = quantity_in(value);
        if (name == "size" || name == "tmpfs-size") {
            append(all, limit(point + ":size", amount ? *amount / 1024 : amount, 1, kib_in_page));
        } else if (name == "nr_inodes") {
            append(all, limit(point + ":nr_inodes", amount, 1));
        } else if (has(split("readonly ro rro"), name) && value != "false") {
            all.push_back({Promise::Kind::mount_option, point, "ro"});
        } else if (has(split("nodev noexec nosuid"), name)) {
            all.push_back({Promise::Kind::mount_option, point, name});
        }
    }
    return all;
}

void Lifted::add_device(const std::string& value) {
    const Strings parts = split(value, ":");
    struct stat info{};
    if (starts_with_any(value, {"a ", "b ", "c "})) {
        devices.push_back(value);
    } else if (!parts.empty() && stat(parts[0].c_str(), &info) == 0 && info.st_rdev != 0) {
        devices.push_back(fmt::format("{} {}:{} {}", S_ISBLK(info.st_mode) ? 'b' : 'c',
                                      major(info.st_rdev), minor(info.st_rdev),
                                      parts.back().starts_with('/') ? "rwm" : parts.back()));
    } else if (S_ISDIR(info.st_mode)) {
        std::error_code ignored;
        for (const auto& entry : fs::recursive_directory_iterator(parts[0], ignored)) {
            if (entry.is_character_file(ignored) || entry.is_block_file(ignored)) {
                add_device(entry.path().string() + value.substr(parts[0].size()));
            }
        }
    } else {
        has_unknown_devices = true;
    }
}

std::map<std::string, Promise> default_promises(const Lifted& lifted) {
    using Kind = Promise::Kind;
    std::map<std::string, Promise> all;
    for (const std::string& kind : shareable_namespaces) {
        if (!has(lifted.namespaces, kind)) {
            all["own " + kind + " namespace"] = {Kind::own_namespace, kind};
        }
    }
    if (!lifted.groups) {
        all["the image's groups"] = {Kind::images_groups};
    }
    if (!lifted.privileged_at.empty()) {
        return all;
    }
    all["the engine's capabilities"] = {
        .kind = Kind::capabilities,
        .most = static_cast<std::int64_t>(usual_container_capabilities() | lifted.capabilities)};
    if (!lifted.filter) {
        all["the engine's filter"] = {Kind::filter, join(refused_by_every_engine, " ")};
    }
    if (!lifted.profile) {
        all["the engine's profile"] = {Kind::profile};
    }
    // Any node may be made. These are those of the OCI's standard, the terminals and /dev/net/tun.
    const Strings usual_devices = split("b *:* m,c *:* m,c 1:3 rwm,c 1:5 rwm,c 1:7 rwm,c 1:8 rwm,"
                                        "c 1:9 rwm,c 5:0 rwm,c 5:1 rwm,c 5:2 rwm,c 136:* rwm,"
                                        "c 10:200 rwm",
                                        ",");
    all["the engine's device rules"] = {Kind::devices,
                                        join(with(usual_devices, lifted.devices), "\n"),
                                        lifted.has_unknown_devices ? Promise::and_unknown : ""};
    const auto still_guarded = [&](const char* paths) {
        const auto is_guarded = [&](const std::string& path) {
            return is_present(path) && std::ranges::none_of(lifted.paths, [&](const auto& pattern) {
                       return fnmatch(pattern.c_str(), path.c_str(), 0) == 0;
                   });
        };
        return join(filtered(split(paths), is_guarded), " ");
    };
    all["the engine's masks"] = {
        Kind::guarded_paths,
        still_guarded("/proc/acpi /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug "
                      "/proc/scsi /proc/timer_list /proc/timer_stats /sys/firmware")};
    all["the engine's read-only paths"] = {
        Kind::guarded_paths,
        still_guarded("/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger /sys"), "ro"};
    all["the engine's read-only cgroups"] = {Kind::guarded_paths, still_guarded("/sys/fs/cgroup"),
                                             "ro"};
    return all;
}

} // namespace stackrig
