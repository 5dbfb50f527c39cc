#include "host/library.hpp"

#include "host/error.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

namespace stackrig {

Library::Library(std::string soname, std::string package)
    : soname_(std::move(soname)), package_(std::move(package)),
      handle_(dlopen(soname_.c_str(), RTLD_LAZY)) {}

void* Library::symbol(const char* name) const {
    // To dlsym, a null handle means every library that is loaded.
    if (handle_ == nullptr) {
        throw Error(fmt::format("cannot load {}; install the package {}", soname_, package_));
    }
    void* address = dlsym(handle_, name);
    if (address == nullptr) {
        throw Error(
            fmt::format("{} has no function {}; update the package {}", soname_, name, package_));
    }
    return address;
}

} // namespace stackrig
