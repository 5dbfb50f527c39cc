#include "policies/containers/promises.hpp"

#include <charconv>
#include <cmath>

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

} // namespace stackrig
