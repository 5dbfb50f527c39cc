// Stand-ins for functions that glibc 2.34 lacks, and that libstdc++, libgcc or glibc's own headers
// call if they come from a newer system. cmake/portable.cmake has the linker send those calls here.
#ifdef __x86_64__

#include <cstdint>
#include <cstdlib>
#include <dlfcn.h>
#include <link.h>
#include <span>
#include <unistd.h>

namespace stackrig::old_glibc {

// Since 2.38 the headers rename these to versions that also take the prefix 0b.
long plain_strtol(const char* text, char** end, int base) asm("strtol");
unsigned long plain_strtoul(const char* text, char** end, int base) asm("strtoul");

long to_long(const char* text, char** end, int base) asm("__wrap___isoc23_strtol");
long to_long(const char* text, char** end, int base) {
    return plain_strtol(text, end, base);
}

long long to_long_long(const char* text, char** end, int base) asm("__wrap___isoc23_strtoll");
long long to_long_long(const char* text, char** end, int base) {
    return plain_strtol(text, end, base);
}

unsigned long to_unsigned(const char* text, char** end, int base) asm("__wrap___isoc23_strtoul");
unsigned long to_unsigned(const char* text, char** end, int base) {
    return plain_strtoul(text, end, base);
}

unsigned long long to_unsigned_long_long(const char* text, char** end,
                                         int base) asm("__wrap___isoc23_strtoull");
unsigned long long to_unsigned_long_long(const char* text, char** end, int base) {
    return plain_strtoul(text, end, base);
}

/// std::random_device calls it on a CPU that has no instruction for random numbers.
std::uint32_t random_word() asm("__wrap_arc4random");
std::uint32_t random_word() {
    std::uint32_t word = 0;
    if (getentropy(&word, sizeof word) != 0) {
        // The original cannot report a failure either.
        std::abort();
    }
    return word;
}

#ifdef DLFO_EH_SEGMENT_TYPE
/// libgcc calls it for each frame that an exception leaves, and reads only the unwinding table.
int find_object(void* address, dl_find_object* found) asm("__wrap__dl_find_object");
int find_object(void* address, dl_find_object* found) {
    struct Search {
        Elf64_Addr address;
        Elf64_Addr table;
    } search{reinterpret_cast<Elf64_Addr>(address), 0};
    const auto holds_address = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        auto& [wanted, table] = *static_cast<Search*>(data);
        bool holds = false;
        table = 0;
        for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
            const Elf64_Addr start = object->dlpi_addr + segment.p_vaddr;
            holds = holds || (segment.p_type == PT_LOAD && wanted - start < segment.p_memsz);
            table = segment.p_type == DLFO_EH_SEGMENT_TYPE ? start : table;
        }
        return holds ? 1 : 0;
    };
    if (dl_iterate_phdr(holds_address, &search) == 0) {
        return -1;
    }
    *found = {};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    found->dlfo_eh_frame = reinterpret_cast<void*>(search.table);
    return 0;
}
#endif

} // namespace stackrig::old_glibc

#endif
