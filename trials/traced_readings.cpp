#include "trials/traced_readings.hpp"

#include "host/files.hpp"
#include "host/process_tree.hpp"
#include "layers/filter_dump.hpp"

namespace stackrig {

void TracedReadings::take(const Tracer::Stop& stop) {
    const fs::path folder = proc_path(stop.thread) / "task" / std::to_string(stop.thread);
    auto thread = read_thread(folder);
    if (!thread) {
        return;
    }
    if (const auto filters = thread->filters ? std::nullopt : filters_of_stopped(stop.thread)) {
        thread->set_filters(*filters);
    }

    const pid_t pid =
        parse_number<pid_t>(status_field(read_file(folder / "status").value_or(""), "Tgid"))
            .value_or(0);
    const auto process = Process::open(pid);
    keep({.pid = pid,
          .program = program_in(folder),
          .command = process ? join(process->arguments(), " ") : "",
          .threads = {*thread},
          .cgroups = process ? units_cgroups(*process) : Strings{},
          .worker = is_worker(folder)},
         stop.at_exit);
}

void TracedReadings::keep(ProcessPosture process, bool settled) {
    ThreadKinds kinds;
    add_kinds(kinds, Role::engine, process);
    if (std::tuple content{settled, kinds, process.cgroups, process.threads.front().mount_view};
        !has(kept_, content)) {
        kept_.push_back(std::move(content));
        readings_.push_back({.engine = {std::move(process)}, .settled = settled});
    }
}

} // namespace stackrig
