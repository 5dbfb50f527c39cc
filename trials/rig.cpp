#include "trials/rig.hpp"

#include "engines/guest.hpp"
#include "engines/rootfs.hpp"
#include "host/command.hpp"
#include "host/identity.hpp"
#include "host/mounts.hpp"
#include "host/progress.hpp"
#include "layers/layer.hpp"
#include "policies/export.hpp"
#include "runners/neighbours.hpp"
#include "runners/unit_settings.hpp"
#include "trials/control.hpp"

#include <sys/stat.h>

namespace stackrig {

Rig::Rig(Journal& journal, TrialOptions options)
    : journal_(journal), options_(std::move(options)), id_("stackrig-" + random_hex(8)),
      folder_(state_directory() / id_), host_(journal, folder_), lsm_(journal, folder_) {
    journal_.record(undo::RemoveTree{folder_});
    journal_.record(undo::Sweep{id_});
    fs::create_directory(folder_);
    // A shifted root must pass through, and no one may list the sandboxes' IDs.
    fs::permissions(folder_, fs::perms{0711});
}

std::string Rig::new_id() const {
    return id_ + "-" + random_hex(8);
}

const fs::path& Rig::rootfs() {
    if (rootfs_.empty() && options_.rootfs.empty()) {
        make_rootfs(rootfs_ = folder_ / "rootfs");
    } else if (rootfs_.empty()) {
        lend_mount_points(rootfs_ = fs::canonical(options_.rootfs), journal_);
    }
    return rootfs_;
}

void Rig::renew_rootfs() {
    if (!rootfs_.empty() && options_.rootfs.empty()) {
        remove_tree(rootfs_);
        make_rootfs(rootfs_);
    }
}

const fs::path& Rig::archive() {
    if (archive_.empty() && options_.image.empty()) {
        archive_ = folder_ / "rootfs.tar";
        run_or_throw({{"tar", "--create", "--file", archive_, "--directory", rootfs(), "."}},
                     Seconds{1800});
    } else if (archive_.empty()) {
        archive_ = fs::absolute(options_.image);
    }
    return archive_;
}

const fs::path& Rig::kernel() {
    if (kernel_.empty()) {
        progress("unpacking a kernel for the guests");
        make_kernel(kernel_ = folder_ / "vmlinux");
    }
    return kernel_;
}

const fs::path& Rig::packed_root() {
    if (packed_root_.empty()) {
        pack_initramfs(rootfs(), packed_root_ = folder_ / "rootfs.cpio");
    }
    return packed_root_;
}

bool Rig::imports_image() const {
    return options_.image.empty() || fs::is_regular_file(options_.image);
}

std::string Rig::image() const {
    return imports_image() ? "localhost/" + id_ : options_.image;
}

Expected<> Rig::host_supports(const Policy& policy) {
    if (const auto supported = layer(policy.layer()).host_supports(); !supported) {
        return because(supported.error() + "; use --lab");
    }
    const LsmSource* source = source_of(policy.rule);
    if (source != nullptr && source->attaches && !options_.allow_restart) {
        return because(source->name +
                       " would confine every run of the program that it names; allow that "
                       "with --allow-restart, or use --lab");
    }
    if (auto loaded = lsm_.provide(policy.rule); !loaded) {
        return loaded;
    }
    if (source != nullptr && source->must_load && lsm_.note_on(policy.rule)) {
        return because("this host has loaded a policy of that name, so the text of " +
                       source->name + " cannot be tried; rename it in the file, or use --lab");
    }
    return {};
}

Expected<> Rig::verify_settings(const SettingsRule& rule) {
    for (const OtherSetting& each : rule.settings) {
        if (each.key == "RemoveIPC" && !options_.allow_restart) {
            return because("not applied: RemoveIPC (" + each.place +
                           ") removes what its user's other "
                           "programs share; allow that with --allow-restart, or use --lab");
        }
    }
    const auto [entry, fresh] = objections_.try_emplace(policy_table(rule));
    if (fresh) {
        entry->second = verify_unit_settings(rule, folder_ / "settings.service");
    }
    return entry->second;
}

const Control& Rig::control(const Policy& policy) {
    const auto [entry, fresh] = controls_.try_emplace(policy_table(policy.rule));
    if (fresh) {
        entry->second = run_control(policy.rule, new_id());
    }
    return entry->second;
}

const Expected<>& Rig::may_restart(const std::string& unit) {
    const auto [entry, fresh] = restartable_.try_emplace(unit);
    if (fresh && unit.ends_with(".service")) {
        entry->second = check_no_sandboxes(unit);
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
