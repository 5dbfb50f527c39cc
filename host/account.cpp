#include "host/account.hpp"

#include <grp.h>
#include <pwd.h>

namespace stackrig {

std::optional<Account> find_account(const std::string& name) {
    const passwd* entry = name.empty() ? nullptr : getpwnam(name.c_str());
    if (const auto uid = name.empty() ? std::nullopt : parse_number<uid_t>(name); uid && !entry) {
        entry = getpwuid(*uid);
    }
    if (entry == nullptr) {
        return std::nullopt;
    }
    Account account{entry->pw_name, entry->pw_uid, entry->pw_gid, {}, entry->pw_dir};
    int count = 0;
    while (getgrouplist(account.name.c_str(), account.gid, account.groups.data(), &count) < 0) {
        account.groups.resize(static_cast<std::size_t>(count));
    }
    account.groups.resize(static_cast<std::size_t>(count));
    return account;
}

} // namespace stackrig
