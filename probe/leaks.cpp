#include "probe/probes.hpp"

#include "probe/files.hpp"

#include <linux/sockios.h>
#include <linux/utsname.h>

namespace probe {
namespace {

// An empty value names no host, and would match any other empty one.
Outcome found_value(const Digest& digest) {
    if (digest.value() == Digest().value()) {
        return {};
    }
    return {.answer = Answer::open, .has_digest = true, .digest = digest.value()};
}

void add_part(Digest& digest, const Text& line, Part part) {
    for (std::size_t index = 0; index < line.size(); ++index) {
        const char letter = line.c_str()[index];
        if (part == Part::first_word && letter == ' ') {
            return;
        }
        if (part != Part::letters || letter > '9') {
            digest.add(letter);
        }
    }
}

Outcome digest_file(const char* path, Part part, const char* prefix) {
    Result file{};
    if (const Outcome opened = try_open(path, O_RDONLY, &file); opened.answer != Answer::open) {
        return opened;
    }
    Digest digest;
    Lines lines(file);
    if (part == Part::rows) {
        lines.next();
    }
    while (const Text* line = lines.next()) {
        if (after(line->c_str(), prefix) != nullptr) {
            add_part(digest, *line, part);
            if (*prefix != 0) {
                break;
            }
        }
    }
    if (!lines.status().ok()) {
        return {Answer::unknown, Cause::plumbing, lines.status().error(), __NR_read};
    }
    return found_value(digest);
}

} // namespace

void leak_file(const char* path, Part part) {
    finish(digest_file(path, part, ""));
}

void leak_line(const char* path, const char* prefix) {
    finish(digest_file(path, Part::whole, prefix));
}

void leak_uname(UnameField field) {
    const bool release = field == UnameField::release;
    if (choose_route(2) == 1) {
        leak_file(release ? "/proc/sys/kernel/osrelease" : "/proc/sys/kernel/hostname");
    }
    new_utsname names{};
    const Result result = attempt(__NR_uname, &names);
    finish(result.ok() ? found_value(Digest().add(release ? names.release : names.nodename))
                       : judge(result));
}

// /proc shows the addresses too, so a refused socket does not hide them, and is only plumbing.
void leak_addresses() {
    struct Interface {
        std::array<char, 16> name;
        std::uint16_t family, port;
        std::array<char, 4> address;
        std::array<char, 16> rest;
    };
    std::array<Interface, 256> interfaces{};
    struct {
        int size;
        Interface* first;
    } list{sizeof interfaces, interfaces.data()};
    prepare(sys(__NR_ioctl, prepare(sys(__NR_socket, Family::inet, sock_dgram, 0)), SIOCGIFCONF,
                &list));
    Digest digest;
    for (std::size_t index = 0; index < list.size / sizeof(Interface); ++index) {
        constexpr char loopback = 127;
        if (const auto& address = interfaces[index].address; address[0] != loopback) {
            digest.add(address[0]).add(address[1]).add(address[2]).add(address[3]);
        }
    }
    finish(found_value(digest));
}

void leak_disks(const char* attributes) {
    Outcome outcome;
    std::uint64_t sum = 0; // A sum does not depend on the order of the listing.
    Directory disks("/sys/block");
    while (const char* disk = disks.next()) {
        // Loop and mapped devices have no hardware behind them, and come and go with sandboxes.
        Status status{};
        if (try_status(Text(disk).add("/device").c_str(), status).answer == Answer::absent) {
            continue;
        }
        Words names(attributes);
        while (const char* name = names.next()) {
            const Outcome value =
                digest_file(Text(disk).add('/').add(name).c_str(), Part::whole, "");
            sum += value.digest;
            outcome.merge(value);
        }
    }
    outcome.merge(disks.completeness());
    outcome.digest = sum;
    finish(outcome);
}

} // namespace probe
