#include "probe/arch.hpp"

#include <cpuid.h>

// The compiler may emit calls to memset and memcpy even in a freestanding program.
asm(R"(
    .pushsection .text
    .globl _start, return_from_signal, memset, memcpy
_start:
    mov %rsp, %rdi
    and $-16, %rsp
    call probe_main
return_from_signal:
    mov $15, %eax
    syscall
memset:
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
memcpy:
    mov %rdi, %rax
    mov %rdx, %rcx
    rep movsb
    ret
    .popsection
)");

namespace probe::arch {

Word syscall(Word number, Word a, Word b, Word c, Word d, Word e, Word f) {
    register Word r10 asm("r10") = d;
    register Word r8 asm("r8") = e;
    register Word r9 asm("r9") = f;
    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    return number;
}

Word start_thread(Word number, Word a, Word b, Word child_tid, void (*body)()) {
    register Word r10 asm("r10") = child_tid;
    asm volatile("syscall; test %%rax, %%rax; jnz 1f;"
                 "call *%%rbx; mov %[exit], %%eax; xor %%edi, %%edi; syscall; ud2; 1:"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(child_tid), "r"(r10), "b"(body), [exit] "i"(__NR_exit)
                 : "rcx", "r11", "memory");
    return number;
}

Word vfork_and_exit() {
    Word result = __NR_vfork;
    asm volatile("syscall; test %%rax, %%rax; jnz 1f; mov %[exit], %%eax; syscall; ud2; 1:"
                 : "+a"(result)
                 : "D"(0L), [exit] "i"(__NR_exit_group)
                 : "rcx", "r11", "memory");
    return result;
}

Word syscall_32bit(Word number, Word a, Word b, Word c, Word d, Word e) {
    asm volatile("int $0x80"
                 : "+a"(number)
                 : "b"(a), "c"(b), "d"(c), "S"(d), "D"(e)
                 : "r8", "r9", "r10", "r11", "memory");
    return static_cast<int>(number);
}

Word getpid_32bit() {
    int result = 20;
    // gVisor takes this for the 64-bit call of that number, writev, so it gets a bad descriptor.
    asm volatile("int $0x80" : "+a"(result) : "D"(-1L) : "r8", "r9", "r10", "r11", "memory");
    return result;
}

bool has_virtualization() {
    constexpr unsigned vmx = 1U << 5, svm = 1U << 2;
    unsigned a = 0, b = 0, c = 0, d = 0;
    return (__get_cpuid(1, &a, &b, &c, &d) != 0 && (c & vmx) != 0) ||
           (__get_cpuid(0x80000001, &a, &b, &c, &d) != 0 && (c & svm) != 0);
}

} // namespace probe::arch
