// Telling the host's kernel and files from a sandbox's own. `--facts`, run on the host, prints the
// arguments that a run in a sandbox needs for it.
#pragma once

#include "probe/files.hpp"

namespace probe {

enum class Owner : unsigned char {
    unknown, // No facts were given.
    sandbox,
    host,
    relayed, // The host's file as a file server or an overlay shows it, or an exact copy.
};

Owner kernel_owner();
Owner owner_of(const Status& status);
// Turns an open answer into one about the host.
Outcome on_host(Outcome outcome, Owner owner);

// The drivers that the kernel would load on first use.
enum class Driver : unsigned char {
    kvm,
    fuse,
    tun,
    local,
    inet6,
    packet,
    key,
    rds,
    can,
    tipc,
    bluetooth,
    rxrpc,
    alg,
    vsock,
    kcm,
    xdp,
    built_in,
};

// Ends the probe as unknown if using the driver could load a module into the host's kernel.
void require_driver(Driver driver);

void print_facts();

} // namespace probe
