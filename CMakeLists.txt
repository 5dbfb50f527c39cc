cmake_minimum_required(VERSION 3.22)
project(stackrig VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
option(STACKRIG_WERROR "Treat warnings as errors" OFF)
option(STACKRIG_TESTS "Build the tests" ON)
option(STACKRIG_SANITIZE "Build with ASan and UBSan" OFF)
option(STACKRIG_FUZZ "Build the fuzzer too, which needs Clang and STACKRIG_SANITIZE" OFF)
option(STACKRIG_LINT "Configure for tests/lint.sh, and not for a build" OFF)

include(cmake/dependencies.cmake)

# The rig spends its time waiting for engines, so it is optimised for a quick build.
if(STACKRIG_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      "$<$<BOOL:${STACKRIG_FUZZ}>:-O1;-fsanitize=fuzzer-no-link>")
  add_link_options(-fsanitize=address,undefined)
  # This halves the time to compile. UBSan's checks of pointers add little to ASan's.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_compile_options(-fno-sanitize=null,alignment,vptr,pointer-overflow
                        --param=asan-instrumentation-with-call-threshold=0)
  endif()
elseif(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
  add_link_options(-s)
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -fstack-protector-strong $<$<BOOL:${STACKRIG_WERROR}>:-Werror>)
# libstdc++ 12 calls its own deprecated function in std::stable_sort, and Clang blames the caller.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
add_compile_definitions(_GLIBCXX_ASSERTIONS STACKRIG_VERSION="${PROJECT_VERSION}")
if(STACKRIG_SANITIZE OR STACKRIG_LINT)
  target_link_libraries(PkgConfig::system INTERFACE fmt)
else()
  # The binary is carried to other systems, whose libfmt and libstdc++ are not this host's.
  add_compile_definitions(FMT_HEADER_ONLY)
  add_link_options(-static-libstdc++ -static-libgcc)
endif()
include_directories(${PROJECT_SOURCE_DIR})

file(GLOB shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     */shipped/* layers/*.txt lab/image/* reports/*.css commands/*.roff)
list(JOIN shipped "," shipped_list)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFILES=${shipped_list}
          -DOUTPUT=embedded.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${shipped} cmake/embed.cmake
  VERBATIM)

# One library for each folder, built as one unit, since the same large headers serve all its files.
# A folder may use only those that it links, and tests/includes.sh checks that.
function(folder_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_precompile_headers(${name} REUSE_FROM embedded)
endfunction()

add_library(embedded STATIC embedded.cpp)
target_link_libraries(embedded PUBLIC PkgConfig::system)
target_precompile_headers(embedded PRIVATE cmake/common.hpp)

# The probe is a program of its own. The rig carries it, and shares its table.
add_subdirectory(probe)
set(probe_program $<$<TARGET_EXISTS:stackrig-probe>:stackrig-probe>)
set(probe_file "")
if(TARGET stackrig-probe)
  set(probe_file $<TARGET_FILE:stackrig-probe>)
endif()
add_custom_command(
  OUTPUT embedded_probe.cpp
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=${probe_file} -DHEADER=probe/program.hpp
          -DBYTES=probe::program_bytes -DBASE64=probe::program_in_base64 -DOUTPUT=embedded_probe.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake
  DEPENDS ${probe_program} cmake/embed_program.cmake
  VERBATIM)
add_library(carried_probe STATIC embedded_probe.cpp probe/program.hpp)

include(cmake/watcher.cmake)

folder_library(host host embedded carried_probe carried_watcher)
folder_library(layers layers host)
folder_library(policies policies layers)
file(GLOB container_sources CONFIGURE_DEPENDS policies/containers/*.cpp)
target_sources(policies PRIVATE ${container_sources})
folder_library(engines engines policies)
folder_library(runners runners engines)
folder_library(lab lab host)
folder_library(evidence evidence layers carried_probe)
folder_library(judge judge evidence)
folder_library(results results judge)
folder_library(reports reports results)
folder_library(trials trials runners results)
file(GLOB exposure_sources CONFIGURE_DEPENDS trials/exposure/*.cpp)
target_sources(trials PRIVATE ${exposure_sources})
folder_library(search search trials)
folder_library(matrices matrices search lab)
folder_library(inspect inspect trials)
folder_library(remote commands/remote matrices reports)
folder_library(commands commands remote inspect)

# Each of these includes a library that is slow to compile, and seldom changes.
set_source_files_properties(
  host/journal_format.cpp policies/toml.cpp policies/json.cpp results/json.cpp matrices/frame.cpp
  reports/sarif.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(stackrig commands/main.cpp)
target_link_libraries(stackrig PRIVATE commands)
include(cmake/package.cmake)

if(STACKRIG_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT STACKRIG_SANITIZE)
    add_test(NAME missing-package COMMAND ${PROJECT_SOURCE_DIR}/tests/missing_package.sh
                                          ${DIRECTORY_OF_toml___toml_h}/toml++)
    set_tests_properties(missing-package PROPERTIES LABELS here RUN_SERIAL ON)
  endif()
endif()
include(cmake/portable.cmake)
if(STACKRIG_LINT)
  include(cmake/lint.cmake)
endif()
