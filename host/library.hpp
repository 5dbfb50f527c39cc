#pragma once

#include <selinux/selinux.h>
#include <string>

namespace stackrig {

/// A shared library that some hosts lack, loaded when it is first needed. It stays loaded.
class Library {
public:
    Library(std::string soname, std::string package);

    explicit operator bool() const { return handle_ != nullptr; }

    /// Throws an Error that names the package, if the library or the function is missing.
    [[nodiscard]] void* symbol(const char* name) const;

private:
    std::string soname_;
    std::string package_;
    void* handle_;
};

/// Arch has no libselinux, so it is not linked.
inline const Library& libselinux() {
    static const Library library("libselinux.so.1", "libselinux1");
    return library;
}

} // namespace stackrig

/// A function of a Library, with the type that the library's own header gives it.
#define STACKRIG_FUNCTION(library, name)                                                           \
    reinterpret_cast<decltype(&(name))>((library).symbol(#name))
#define STACKRIG_SELINUX(name) STACKRIG_FUNCTION(libselinux(), name)
