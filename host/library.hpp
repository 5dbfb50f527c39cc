#pragma once

#include <dlfcn.h>

namespace stackrig {

/// A shared library that some hosts lack, loaded when it is first needed. It stays loaded.
class Library {
public:
    explicit Library(const char* soname) : handle_(dlopen(soname, RTLD_LAZY)) {}

    explicit operator bool() const { return handle_ != nullptr; }

    /// Only for a library that is there.
    template <typename Function>
    Function* function(const char* name) const {
        return reinterpret_cast<Function*>(dlsym(handle_, name));
    }

private:
    void* handle_;
};

} // namespace stackrig
