# The tests do little work of their own, so they are built for a quick build alone.
file(GLOB sources CONFIGURE_DEPENDS support/*.cpp unit/*.cpp host/*.cpp guest/*.cpp)
if(STACKRIG_SANITIZE)
  # A sanitized program needs this host's libraries, so it never runs in the lab.
  list(FILTER sources EXCLUDE REGEX "/guest/[^/]*$")
endif()
add_executable(stackrig-tests ${sources} main.cpp)
target_link_libraries(stackrig-tests PRIVATE commands)
target_compile_options(stackrig-tests PRIVATE -O0)
target_compile_definitions(stackrig-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# Each directory is one unit, so an edit recompiles only that part. More units would each pay again
# for the templates that they share.
set_target_properties(stackrig-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH directory)
  cmake_path(GET directory FILENAME group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
target_precompile_headers(stackrig-tests PRIVATE ${PROJECT_SOURCE_DIR}/cmake/common.hpp
                          <doctest/doctest.h>)
set_source_files_properties(main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
add_library(crash MODULE crash.cpp)
add_executable(probe probe.cpp)
# It is the only file of a container's image.
target_link_options(probe PRIVATE $<$<NOT:$<BOOL:${STACKRIG_SANITIZE}>>:-static>)
add_executable(best-effort best_effort.cpp)
# A sanitizer's runtime would make calls of its own under each stack.
target_compile_options(best-effort PRIVATE -O0 -fno-sanitize=all)
target_link_options(best-effort PRIVATE -fno-sanitize=all)
add_executable(stackrig-bench bench.cpp)
target_link_libraries(stackrig-bench PRIVATE matrices)
target_compile_options(stackrig-bench PRIVATE -O0)
target_compile_definitions(stackrig-bench PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
add_dependencies(stackrig-tests stackrig crash probe best-effort)
target_compile_definitions(stackrig-tests PRIVATE CRASH_LIBRARY="$<TARGET_FILE:crash>"
                           PROBE="$<TARGET_FILE:probe>"
                           BEST_EFFORT="$<TARGET_FILE:best-effort>"
                           MICROSANDBOX_FOLDER="${PROJECT_BINARY_DIR}/microsandbox"
                           CLOUD_IMAGE="${PROJECT_BINARY_DIR}/cloud.qcow2"
                           SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

# Without libFuzzer it is only compiled, so that it is kept in step and linted.
if(STACKRIG_FUZZ)
  add_executable(stackrig-fuzzer fuzzer.cpp support/parsers.cpp)
  target_link_options(stackrig-fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(stackrig-fuzzer OBJECT fuzzer.cpp)
endif()
target_link_libraries(stackrig-fuzzer PRIVATE reports engines search)

set(tests $<TARGET_FILE:stackrig-tests>)

# The suites that need no VM run side by side. Each time ctest starts, it asks the program for their
# cases, and makes a test of each, named SUITE/FILE: CASE. The unit cases are over so soon that
# they get one test for each file.
set(here_suites unit trials host)
set(stress_suites leaks random)
# What ./dev quick runs, as a pattern for SUITE/FILE.
set(quick "^(unit/.*|trials/.*|host/(gate|old_files|one_standard|other_systems|seccomp_actions|servers))$")
string(CONFIGURE [=[
set(program "@tests@")

# An LSM's policies have one set of names for the whole machine, and the rig loads and unloads them.
set(lsm OFF)
if(EXISTS /sys/kernel/security/apparmor OR EXISTS /sys/fs/selinux/enforce)
  set(lsm ON)
endif()

function(add_case suite file name filter alone)
  set(found_${suite} ON PARENT_SCOPE)
  set(test "${suite}/${file}")
  set(labels here)
  set(cost "")
  if(";@stress_suites@;" MATCHES ";${suite};")
    set(labels stress)
    # The longest start first, so that the others fill the time beside them.
    set(cost COST 1000)
  elseif(test MATCHES "@quick@" AND NOT alone)
    list(APPEND labels quick)
  endif()
  if(suite MATCHES "^unit$")
    if(has_${file})
      return()
    endif()
    set(has_${file} ON PARENT_SCOPE)
    set(filter "*")
  else()
    string(APPEND test ": ${name}")
    if(lsm)
      set(alone ON)
    endif()
  endif()
  add_test("${test}" "@CMAKE_CURRENT_SOURCE_DIR@/apart.sh" "${program}" --test-suite=${suite}
           "--source-file=*/${file}.cpp" "--test-case=${filter}")
  set_tests_properties("${test}" PROPERTIES LABELS "${labels}" RUN_SERIAL ${alone} TIMEOUT 3600
                       ENVIRONMENT "STACKRIG=$<TARGET_FILE:stackrig>" ${cost})
endfunction()

foreach(suite @here_suites@ @stress_suites@)
  execute_process(COMMAND "${program}" --for-ctest --list-test-cases --test-suite=${suite}
                  OUTPUT_VARIABLE cases RESULT_VARIABLE failed)
  if(NOT failed)
    cmake_language(EVAL CODE "${cases}")
  endif()
  if(NOT found_${suite})
    add_test("${suite}/has no cases" false)
    set_tests_properties("${suite}/has no cases" PROPERTIES LABELS "here;quick")
  endif()
endforeach()
]=] cases @ONLY)
file(GENERATE OUTPUT cases.cmake CONTENT "${cases}")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/cases.cmake)

set(action_test ${CMAKE_CURRENT_SOURCE_DIR}/action.sh ${tarball_name})
if(NOT STACKRIG_SANITIZE)
  add_test(NAME action COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/apart.sh ${action_test})
  set_tests_properties(action PROPERTIES LABELS here TIMEOUT 600
                       ENVIRONMENT STACKRIG=$<TARGET_FILE:stackrig>)
endif()

# Each of the other suites wants every core, for a VM or to keep them busy, so it runs by itself.
function(add_suite name label)
  add_test(NAME ${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} RUN_SERIAL ON TIMEOUT 7200
                       ENVIRONMENT STACKRIG=$<TARGET_FILE:stackrig>)
endfunction()

set(run_suite ${tests} --test-suite)

# These run inside the guest, where systemd, the LSMs and the daemons are.
set(guest_suites trials apparmor imports daemons faults exposure refusals applications)
set(lab_shell $<TARGET_FILE:stackrig> lab shell --file ${tests} --file $<TARGET_FILE:crash>
    --file $<TARGET_FILE:probe> --file ${CMAKE_CURRENT_SOURCE_DIR}/data
    --file ${CMAKE_CURRENT_SOURCE_DIR}/application_image.sh)

# An emulated guest is slow, so by default only the cases whose names start with [short] run there,
# in one session for each boot. A suite that has no such case fails.
set(short "--test-case=[short]*")
set(each_suite ${CMAKE_CURRENT_SOURCE_DIR}/short.sh)
add_suite(short-lab lab COMMAND ${run_suite}=lab ${short})
add_suite(short-systems lab COMMAND ${run_suite}=systems ${short})
add_suite(short-apparmor lab
          COMMAND ${lab_shell} --file ${each_suite} -- ${each_suite} ${tests} ${guest_suites})
add_suite(short-selinux lab COMMAND ${lab_shell} --selinux -- ${run_suite}=selinux ${short})
set(in_cluster ${lab_shell} --engine kubernetes --file ${CMAKE_CURRENT_SOURCE_DIR}/guest/fleet.sh
               --file ${PROJECT_SOURCE_DIR}/deploy -- ${run_suite}=cluster)
add_suite(short-cluster lab COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with_conda.sh ${in_cluster} ${short})
set_tests_properties(short-cluster PROPERTIES SKIP_RETURN_CODE 77)

# The whole suites run on request: ctest -C full.
set(full CONFIGURATIONS full COMMAND)
add_suite(busy stress ${full} ${run_suite}=busy)
add_suite(more-leaks stress ${full} ${run_suite}=more-leaks)
add_suite(more-random stress ${full} ${run_suite}=more-random)
add_suite(lab lab ${full} ${run_suite}=lab)
add_suite(systems lab ${full} ${run_suite}=systems)
foreach(name IN LISTS guest_suites)
  add_suite(lab-${name} lab ${full} ${lab_shell} --lab-package redis-server --
            ${run_suite}=${name})
endforeach()
add_suite(lab-selinux lab ${full} ${lab_shell} --selinux -- ${run_suite}=selinux)
add_suite(lab-cluster lab ${full} ${in_cluster})
add_suite(lab-layered lab ${full} ${lab_shell} --engine podman-rootless --engine systemd-nspawn
          -- ${run_suite}=layered)
add_suite(lab-packages lab ${full} ${lab_shell} --lab-package unbound --lab-package chrony
          --lab-package mariadb-server -- ${run_suite}=packages)
set(agreement ${CMAKE_CURRENT_SOURCE_DIR}/guest/agreement.sh)
foreach(form compose quadlet pod)
  set(cluster "")
  if(form STREQUAL pod)
    set(cluster --engine kubernetes)
  endif()
  add_suite(lab-agreement-${form} lab ${full} ${lab_shell} ${cluster} --file ${agreement}
            --lab-package redis-server --lab-package postgresql --lab-package memcached
            -- ${agreement} ${form})
  set_tests_properties(lab-agreement-${form} PROPERTIES TIMEOUT 14400)
endforeach()
add_suite(lab-action lab ${full} $<TARGET_FILE:stackrig> lab shell --lab-package sudo
          --file ${PROJECT_SOURCE_DIR}/action --file ${PROJECT_SOURCE_DIR}/CMakeLists.txt
          --file ${CMAKE_CURRENT_SOURCE_DIR}/action.sh -- ${action_test} sudo)
add_suite(lab-all-faults lab ${full} ${lab_shell} -- env ALL_FAULTS=1 ${run_suite}=faults)

# A case in any other suite would never run.
string(JOIN , suites ${here_suites} ${stress_suites} ${guest_suites} busy more-leaks more-random lab
       systems selinux cluster layered packages)
add_test(NAME no-stray-suite COMMAND ${tests} --list-test-cases --test-suite-exclude=${suites})
set_tests_properties(no-stray-suite PROPERTIES PASS_REGULAR_EXPRESSION "filters: 0\n")
