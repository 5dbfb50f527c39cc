// libFuzzer's entry points. PARSER names the one to fuzz, and SEEDS a folder to put its seeds in.
#include "host/error.hpp"
#include "host/files.hpp"
#include "tests/support/parsers.hpp"

#include <cstdint>
#include <iostream>

namespace {

const stackrig::test::Parser* chosen = nullptr;

} // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    using namespace stackrig;
    const auto found = test::parsers().find(environment_variable("PARSER"));
    if (found == test::parsers().end()) {
        for (const auto& [name, parser] : test::parsers()) {
            std::cout << name << "\n";
        }
        std::exit(0);
    }
    chosen = &found->second;
    const fs::path folder = environment_variable("SEEDS");
    for (std::size_t i = 0; !folder.empty() && i < chosen->seeds.size(); ++i) {
        write_durably(folder / ("seed-" + std::to_string(i)), chosen->seeds[i]);
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    try {
        chosen->read({reinterpret_cast<const char*>(data), size});
    } catch (const stackrig::InputError&) {
        return 0;
    }
    return 0;
}
// NOLINTEND(readability-identifier-naming)
