#include "host/files.hpp"
#include "layers/layer.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace stackrig {
namespace {

std::vector<IdRange> parse_map(std::string_view text) {
    const Strings words = split(text);
    const auto number = [&](std::size_t i) {
        return parse_number<std::uint32_t>(words[i]).value_or(0);
    };
    std::vector<IdRange> map;
    for (std::size_t i = 0; i + 2 < words.size(); i += 3) {
        map.push_back({.inside = number(i), .outside = number(i + 1), .count = number(i + 2)});
    }
    return map;
}

class UserNsLayer final : public Layer {
public:
    [[nodiscard]] Expected<> host_supports() const override {
        if (trim(read_file("/proc/sys/user/max_user_namespaces").value_or("0")) == "0") {
            return because("user namespaces are off; raise the sysctl user.max_user_namespaces");
        }
        return {};
    }

    bool read(const Task& task, Thread& thread) const override {
        // An identity map looks like the host's, so the namespace itself must be looked at. The
        // kernel names no parent above the reader's own.
        Fd space(open((task.folder / "ns/user").c_str(), O_RDONLY | O_CLOEXEC));
        const auto map = read_file(task.folder / "uid_map");
        if (!space || !map) {
            return false;
        }
        while ((space = Fd(ioctl(space.get(), NS_GET_PARENT)))) {
            ++thread.user_ns.depth;
        }
        thread.user_ns.map = parse_map(*map);
        thread.user_ns.gid_map = parse_map(read_or_empty(task.folder / "gid_map"));
        return true;
    }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        return thread.user_ns.depth > inherited.user_ns.depth;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        return "map " + std::get<UserNsRule>(rule).map_name();
    }

    [[nodiscard]] Fit fit(const Rule& rule, const Thread& thread) const override {
        const std::vector<IdRange>& map = thread.user_ns.map;
        if (thread.user_ns.depth == 0) {
            return Fit::misses;
        }
        const UserNsRule::Map wanted = std::get<UserNsRule>(rule).map;
        if (wanted == UserNsRule::Map::root) {
            // Beside root, systemd maps a unit's own User=.
            return fit_if(!map.empty() && map.size() <= 2 &&
                          std::ranges::count(map, 1U, &IdRange::count) == std::ssize(map));
        }
        // A process keeps the IDs that it came with, even if the map leaves them out.
        return fit_if(wanted == UserNsRule::Map::identity ||
                      !(thread.user_ns.maps_host_root() || thread.user_ns.maps_roots_group() ||
                        thread.ids.is_root() || thread.ids.in_roots_group()));
    }

    [[nodiscard]] bool adds(const Rule& /*rule*/, const Thread& thread,
                            const Threads& baseline) const override {
        return std::ranges::all_of(
            baseline, [&](const Thread& old) { return thread.user_ns.depth > old.user_ns.depth; });
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& /*rule*/) const override {
        // The kernel asks for power over the host's name before it looks at the length.
        return ControlCall{.call = "sethostname, with a name too long to be set", .make = [] {
                               const std::string name(4096, 'x');
                               const bool allowed =
                                   sethostname(name.data(), name.size()) == 0 || errno == EINVAL;
                               return allowed ? 0 : errno;
                           }};
    }
};

} // namespace

const Layer& user_ns_layer() {
    static const UserNsLayer instance;
    return instance;
}

} // namespace stackrig
