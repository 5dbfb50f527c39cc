#include "trials/rig.hpp"

#include "host/identity.hpp"
#include "host/progress.hpp"
#include "policies/export.hpp"
#include "trials/control.hpp"

#include <sys/stat.h>

namespace stackrig {

Rig::Rig(Journal& journal, TrialOptions options)
    : journal_(journal), options_(std::move(options)), id_("stackrig-" + random_hex(8)),
      folder_(state_directory() / id_) {
    journal_.record(undo::RemoveTree{folder_});
    journal_.record(undo::Sweep{id_});
    fs::create_directory(folder_);
    // A shifted root must pass through, and no one may list the sandboxes' IDs.
    fs::permissions(folder_, fs::perms{0711});
}

std::string Rig::new_id() const {
    return id_ + "-" + random_hex(8);
}

const Control& Rig::control(const Policy& policy) {
    const auto [entry, fresh] = controls_.try_emplace(policy_table(policy.rule));
    if (fresh) {
        entry->second = run_control(policy.rule, new_id());
    }
    return entry->second;
}

void with_rig(const TrialOptions& options, const std::function<void(Rig&)>& work) {
    require_root("applying layers, and reading other processes,");
    // Sandboxes that run as someone else must be able to read what the rig makes for them.
    const mode_t users_mask = umask(022);
    Journal journal;
    journal.require_finished();
    std::exception_ptr failure;
    try {
        Rig rig(journal, options);
        work(rig);
    } catch (...) {
        failure = std::current_exception();
    }
    progress("putting the host back");
    umask(users_mask);
    journal.replay();
    clear_progress();
    if (failure) {
        std::rethrow_exception(failure);
    }
}

} // namespace stackrig
