#pragma once

#include "host/fd.hpp"
#include "host/text.hpp"

#include <sys/types.h>

namespace stackrig {

/// A user of this host.
struct Account {
    std::string name;
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;
    fs::path home;

    [[nodiscard]] fs::path runtime_directory() const {
        return fs::path("/run/user") / std::to_string(uid);
    }
};

/// By its name, or else by its number.
std::optional<Account> find_account(const std::string& name);

} // namespace stackrig
