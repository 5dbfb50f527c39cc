#include "layers/posture.hpp"

#include "host/files.hpp"
#include "layers/layer.hpp"

namespace stackrig {
namespace {

std::optional<TaskStat> living_stat(const fs::path& folder) {
    auto stat = parse_stat(read_file(folder / "stat").value_or(""));
    return stat && !stat->dead && !stat->of_kernel ? stat : std::nullopt;
}

std::optional<Posture> read_thread(const fs::path& folder) {
    const Task task{.folder = folder, .status = read_file(folder / "status").value_or("")};
    Posture thread;
    thread.id = parse_number<pid_t>(folder.filename().native()).value_or(0);
    for (const LayerId id : all_layers) {
        if (!layer(id).read(task, thread)) {
            thread.unread.insert(id);
        }
    }
    // This comes last: a thread that began to exit meanwhile has shown made-up values.
    const auto stat = living_stat(folder);
    if (!stat) {
        return std::nullopt;
    }
    thread.name = stat->name;
    return thread;
}

} // namespace

std::optional<ProcessPosture> read_posture(const Process& process) {
    ProcessPosture posture{
        .pid = process.pid(), .command = join(process.arguments(), " "), .threads = {}};
    // Threads start during a read, so list them again until no new one shows.
    constexpr int most_rounds = 4;
    std::set<std::string> seen;
    for (int round = 0; round < most_rounds; ++round) {
        const std::size_t before = seen.size();
        for (const fs::path& folder : list_directory(proc_path(process.pid()) / "task")) {
            if (auto thread = seen.insert(folder).second ? read_thread(folder) : std::nullopt) {
                posture.threads.push_back(std::move(*thread));
            }
        }
        if (seen.size() == before) {
            break;
        }
    }
    if (posture.threads.empty() || !process.alive()) {
        return std::nullopt;
    }
    return posture;
}

Threads threads_of(const std::vector<ProcessPosture>& postures) {
    Threads threads;
    for (const ProcessPosture& posture : postures) {
        append(threads, posture.threads);
    }
    return threads;
}

} // namespace stackrig
