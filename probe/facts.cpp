#include "probe/facts.hpp"

#include "probe/host_paths.hpp"
#include "probe/options.hpp"

#include <linux/utsname.h>

namespace probe {
namespace {

// The names in /proc/misc and /proc/net/protocols, in the order of Driver.
constexpr const char* driver_names =
    "kvm fuse tun UNIX TCPv6 PACKET KEY RDS CAN_RAW TIPC HCI RXRPC ALG AF_VSOCK KCM XDP";

// A field is zero where it could not be read.
struct KernelFacts {
    std::uint64_t boot_id = 0;
    std::uint64_t build = 0;
    std::uint64_t boot_time = 0;
    std::uint64_t drivers = 0;
};

std::uint64_t drivers_listed_in(const char* path) {
    std::uint64_t drivers = 0;
    Lines lines(open_to_read(path));
    while (const Text* line = lines.next()) {
        const char* text = line->c_str();
        while (*text == ' ' || (*text >= '0' && *text <= '9')) {
            ++text;
        }
        Words names(driver_names);
        for (std::uint64_t bit = 1; const char* name = names.next(); bit <<= 1) {
            const char* rest = after(text, name);
            drivers |= rest != nullptr && (*rest == 0 || *rest == ' ') ? bit : 0;
        }
    }
    return drivers;
}

std::uint64_t loaded_drivers() {
    return drivers_listed_in("/proc/misc") | drivers_listed_in("/proc/self/net/protocols");
}

KernelFacts this_kernel() {
    KernelFacts facts;
    Lines boot_id(open_to_read("/proc/sys/kernel/random/boot_id"));
    if (const Text* line = boot_id.next()) {
        facts.boot_id = Digest().add(line->c_str()).value();
    }
    new_utsname names{};
    if (sys(__NR_uname, &names).ok()) {
        facts.build = Digest().add(names.version).value();
    }
    __kernel_timespec now{}, uptime{};
    if (sys(__NR_clock_gettime, clock_realtime, &now).ok() &&
        sys(__NR_clock_gettime, clock_boottime, &uptime).ok()) {
        facts.boot_time = now.tv_sec - uptime.tv_sec;
    }
    return facts;
}

KernelFacts host_kernel() {
    KernelFacts facts;
    if (const char* text = Values("--kernel=").next()) {
        for (auto* field : {&facts.boot_id, &facts.build, &facts.boot_time, &facts.drivers}) {
            *field = take_number(text, 16);
            ++text;
        }
    }
    return facts;
}

std::uint64_t identity_of(const Status& status) {
    return Digest().add_number(status.st_dev).add_number(status.st_ino).value();
}

// A file server changes device and inode numbers, but keeps the time of the last change of
// status, which no copy can set.
std::uint64_t stamp_of(const Status& status) {
    return Digest()
        .add_number(status.st_ctime)
        .add_number(status.st_ctime_nsec)
        .add_number(status.st_mode & type_mask)
        .value();
}

void print_object(const char* path) {
    Status status{};
    if (read_status(path, status).ok()) {
        print_line(
            Text("--object=").add_hex(identity_of(status)).add(':').add_hex(stamp_of(status)));
    }
}

} // namespace

Owner kernel_owner() {
    const KernelFacts host = host_kernel();
    const KernelFacts here = this_kernel();
    if (here.boot_id != 0 && here.boot_id == host.boot_id) {
        return Owner::host;
    }
    if (here.build == 0 || host.build == 0) {
        return Owner::unknown;
    }
    if (here.build != host.build) {
        return Owner::sandbox;
    }
    // Some containers hide or replace the boot ID, and a guest may run the host's own build.
    constexpr std::uint64_t slack = 2;
    if (here.boot_time != 0 && here.boot_time - host.boot_time + slack <= 2 * slack) {
        return Owner::host;
    }
    const bool compared = here.boot_id != 0 && host.boot_id != 0 && here.boot_time != 0;
    return compared ? Owner::sandbox : Owner::unknown;
}

Owner owner_of(const Status& status) {
    Owner owner = has_flag("--object=") ? Owner::sandbox : Owner::unknown;
    Values objects("--object=");
    while (const char* text = objects.next()) {
        // Another kernel hands out the same small numbers to its own files.
        if (take_number(text, 16) == identity_of(status)) {
            const Owner kernel = kernel_owner();
            if (kernel != Owner::sandbox) {
                return kernel;
            }
        }
        if (take_number(++text, 16) == stamp_of(status)) {
            owner = Owner::relayed;
        }
    }
    return owner;
}

Outcome on_host(Outcome outcome, Owner owner) {
    if (outcome.answer != Answer::open || owner == Owner::host) {
        return outcome;
    }
    return {owner == Owner::sandbox ? Answer::absent : Answer::unknown, Cause::foreign};
}

void require_driver(Driver driver) {
    const std::uint64_t bit = std::uint64_t{1} << static_cast<int>(driver);
    if (driver == Driver::built_in || options.load_modules || (host_kernel().drivers & bit) != 0 ||
        (loaded_drivers() & bit) != 0) {
        return;
    }
    // A kernel of another build is a guest's or gVisor's, and loads nothing into the host.
    const std::uint64_t host_build = host_kernel().build;
    const std::uint64_t build = this_kernel().build;
    if (host_build == 0 || build == 0 || build == host_build) {
        finish(Answer::unknown, Cause::skipped);
    }
}

void print_facts() {
    const KernelFacts kernel = this_kernel();
    print_line(Text("--kernel=")
                   .add_hex(kernel.boot_id)
                   .add(':')
                   .add_hex(kernel.build)
                   .add(':')
                   .add_hex(kernel.boot_time)
                   .add(':')
                   .add_hex(loaded_drivers()));
    for (const char* list : {password_files, usr_directories, etc_directories, home_roots,
                             tmp_directories, dev_directory, proc_directory, module_directory,
                             net_namespace, uts_namespace, mnt_namespace, pid_namespace,
                             systemd_sockets, bus_sockets, docker_sockets, containerd_sockets}) {
        Words paths(list);
        while (const char* path = paths.next()) {
            print_object(path);
        }
    }
    // A sandbox may be given one home without /home itself. The limit keeps the command line short.
    Directory homes("/home");
    for (int count = 0; count < 64; ++count) {
        if (const char* path = homes.next()) {
            print_object(path);
        }
    }
}

} // namespace probe
