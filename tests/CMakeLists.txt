# The tests do little work of their own, so they are built for a quick build alone.
file(GLOB sources CONFIGURE_DEPENDS support/*.cpp unit/*.cpp host/*.cpp guest/*.cpp)
add_executable(stackrig-tests ${sources} main.cpp)
target_link_libraries(stackrig-tests PRIVATE commands)
target_compile_options(stackrig-tests PRIVATE -O0)
target_compile_definitions(stackrig-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
set_target_properties(stackrig-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(crash MODULE crash.cpp)
add_executable(probe probe.cpp)
# It is the only file of a container's image.
target_link_options(probe PRIVATE $<$<NOT:$<BOOL:${STACKRIG_SANITIZE}>>:-static>)
add_executable(stackrig-bench bench.cpp)
target_link_libraries(stackrig-bench PRIVATE matrices)
add_dependencies(stackrig-tests stackrig crash probe)
target_compile_definitions(stackrig-tests PRIVATE CRASH_LIBRARY="$<TARGET_FILE:crash>"
                           PROBE="$<TARGET_FILE:probe>"
                           MICROSANDBOX_FOLDER="${PROJECT_BINARY_DIR}/microsandbox"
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

# The rig holds a lock, and the lab wants both cores, so tests run one at a time.
function(suite name label)
  add_test(NAME ${name} COMMAND ${ARGN} --duration)
  set_tests_properties(${name} PROPERTIES LABELS ${label} RUN_SERIAL ON TIMEOUT 2400
                       ENVIRONMENT STACKRIG=$<TARGET_FILE:stackrig>)
endfunction()

foreach(name unit trials host)
  suite(${name} here ${tests} --test-suite=${name})
endforeach()
suite(leaks stress ${tests} --test-suite=leaks)
suite(lab lab ${tests} --test-suite=lab)

# These run inside the guest, where systemd, the LSMs and the daemons are.
foreach(name trials apparmor imports daemons faults)
  suite(lab-${name} lab $<TARGET_FILE:stackrig> lab shell --file ${tests}
        --file $<TARGET_FILE:crash> --file $<TARGET_FILE:probe>
        --file ${CMAKE_CURRENT_SOURCE_DIR}/data -- ${tests} --test-suite=${name})
endforeach()
# These two take as long as all the others, so they run on request: ctest -C full.
add_test(NAME busy CONFIGURATIONS full COMMAND ${tests} --test-suite=busy)
add_test(NAME lab-all-faults CONFIGURATIONS full
         COMMAND $<TARGET_FILE:stackrig> lab shell --file ${tests} --file $<TARGET_FILE:crash>
                 -- env ALL_FAULTS=1 ${tests} --test-suite=faults)
set_tests_properties(busy lab-all-faults PROPERTIES RUN_SERIAL ON TIMEOUT 7200
                     ENVIRONMENT STACKRIG=$<TARGET_FILE:stackrig>)
suite(lab-selinux lab $<TARGET_FILE:stackrig> lab shell --selinux --file ${tests}
      -- ${tests} --test-suite=selinux)
