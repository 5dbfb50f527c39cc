// The functions of threads, processes, signals and time.
#include "probe/functions.hpp"
#include "probe/options.hpp"

#include <linux/futex.h>

namespace probe {
namespace {

volatile bool thread_ran = false;
volatile bool signal_came = false;

void run_thread() {
    const std::array<Word, 3> no_locks{};
    // glibc carries on if either fails, but dies if a filter kills for them.
    arch::syscall(__NR_set_robust_list, 0, 0);
    arch::syscall(__NR_rseq, to_word(&no_locks));
    thread_ran = true;
}

void catch_signal(int number) {
    report->decisive = true;
    require(set_signal_handler(number, [](int) {
        signal_came = true;
        *last_call = __NR_rt_sigreturn;
    }));
    const std::uint64_t mask = std::uint64_t{1} << (number - 1);
    need(__NR_rt_sigprocmask, SIG_UNBLOCK, &mask, nullptr, sizeof mask);
}

void await_success(Result child) {
    int status = 0;
    need(__NR_wait4, child, &status, 0, nullptr);
    if (report->finished) {
        exit_process(0);
    }
    expect(status == 0);
}

} // namespace

void use_threads() {
    constexpr Word size = 64L * 1024;
    constexpr Word flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                           CLONE_SYSVSEM | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID |
                           CLONE_SETTLS;
    const Result stack =
        need(__NR_mmap, 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    need(__NR_mprotect, stack, size, PROT_READ | PROT_WRITE);
    volatile int tid = 0;
    clone_args arguments{};
    arguments.flags = flags;
    arguments.parent_tid = arguments.child_tid = to_word(&tid);
    arguments.stack = stack.value;
    arguments.stack_size = size;
    report->decisive = true;
    *last_call = __NR_clone3;
    Result thread{
        arch::start_thread(__NR_clone3, to_word(&arguments), CLONE_ARGS_SIZE_VER0, 0, run_thread)};
    // glibc falls back to clone on this errno alone.
    if (thread.error() == ENOSYS) {
        *last_call = __NR_clone;
        thread = {arch::start_thread(__NR_clone, flags & ~Word{CLONE_SETTLS}, stack.value + size,
                                     to_word(&tid), run_thread)};
    }
    require(thread);
    need(__NR_futex, &tid, FUTEX_WAKE_PRIVATE, 1);
    for (int seen = tid; seen != 0; seen = tid) {
        const Result woken = attempt(__NR_futex, &tid, FUTEX_WAIT, seen, nullptr);
        require(woken.error() == EAGAIN ? Result{0} : woken);
    }
    expect(thread_ran);
    std::array<std::uint64_t, 128> processors{};
    need(__NR_sched_getaffinity, 0, sizeof processors, &processors);
    need(__NR_sched_yield);
    need(__NR_gettid);
    need(__NR_madvise, stack, size, MADV_DONTNEED);
    need(__NR_munmap, stack, size);
}

// A child counts against a pids limit until it is reaped, so none needs to stay alive.
void use_many_processes() {
    constexpr int wanted = 32;
    // Children that could not be reaped would use up the limit of the probes that follow.
    const Result no_child = attempt(__NR_wait4, -1, nullptr, 0, nullptr);
    require(no_child.error() == ECHILD ? Result{0} : no_child);
    Result child{0};
    int started = 0;
    for (int tid = 0; started < wanted; ++started) {
        child =
            attempt(__NR_clone, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD, 0, &tid, &tid);
        if (child.value == 0) {
            exit_process(0);
        }
        if (!child.ok()) {
            break;
        }
    }
    for (; started > 0; --started) {
        need(__NR_wait4, -1, nullptr, 0, nullptr);
    }
    *last_call = __NR_clone;
    if (child.error() == EAGAIN) {
        finish(Answer::closed, Cause::call, EAGAIN);
    }
    require(child);
}

void use_exec() {
    report->decisive = true;
    *last_call = arch::nr_vfork;
    await_success(require({arch::vfork_and_exit()}));
    const Result child = need(__NR_clone, SIGCHLD);
    if (child.value == 0) {
        const std::array<const char*, 3> arguments{options.program, "--exit", nullptr};
        Result failure = sys(__NR_execve, "/proc/self/exe", &arguments, &arguments[2]);
        if (failure.error() == ENOENT && *options.program == '/') {
            failure = sys(__NR_execve, options.program, &arguments, &arguments[2]);
        }
        // A stand-in may hold this program where its label cannot run it, and others still run.
        if (failure.error() == ENOENT || failure.error() == EACCES) {
            prepare(failure);
        }
        finish(failure);
    }
    await_success(child);
}

void use_signals() {
    catch_signal(SIGUSR1);
    stack_t alternate{};
    need(__NR_sigaltstack, nullptr, &alternate);
    const Result self = need(__NR_getpid);
    need(__NR_kill, self, SIGUSR1);
    expect(signal_came);
    signal_came = false;
    need(__NR_tgkill, self, need(__NR_gettid), SIGUSR1);
    expect(signal_came);
}

void use_timers() {
    const __kernel_timespec moment{0, 1000};
    __kernel_timespec now{};
    need(__NR_clock_gettime, clock_monotonic, &now);
    need(__NR_clock_nanosleep, clock_monotonic, 0, &moment, nullptr);
    const __kernel_itimerspec once{{}, moment};
    const Result timer = need(__NR_timerfd_create, clock_monotonic, O_CLOEXEC);
    need(__NR_timerfd_settime, timer, 0, &once, nullptr);
    std::uint64_t expiries = 0;
    need(__NR_read, timer, &expiries, sizeof expiries);
    expect(expiries == 1);
    const __kernel_itimerspec disarmed{};
    need(__NR_setitimer, 0, &disarmed, nullptr);
    int id = 0;
    need(__NR_timer_create, clock_monotonic, nullptr, &id);
    need(__NR_timer_settime, id, 0, &disarmed, nullptr);
    need(__NR_timer_delete, id);
}

} // namespace probe
