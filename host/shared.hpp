#pragma once

#include "host/error.hpp"

#include <new>
#include <sys/mman.h>
#include <type_traits>

namespace stackrig {

/// A value that forked children share. A child under a strict filter may make no call at all, and
/// can still report through this.
template <typename Value>
class Shared {
    static_assert(std::is_trivially_destructible_v<Value>);

public:
    Shared() {
        void* memory =
            mmap(nullptr, sizeof(Value), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            throw_errno("map shared memory");
        }
        value_ = new (memory) Value{};
    }
    ~Shared() { munmap(value_, sizeof(Value)); }
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;

    Value* operator->() const { return value_; }
    Value& operator*() const { return *value_; }

private:
    Value* value_;
};

} // namespace stackrig
