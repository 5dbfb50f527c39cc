# The tests do little work of their own, so they are built for a quick build alone.
file(GLOB sources CONFIGURE_DEPENDS support/*.cpp unit/*.cpp host/*.cpp guest/*.cpp)
add_executable(stackrig-tests ${sources} main.cpp)
target_link_libraries(stackrig-tests PRIVATE matrices)
target_compile_options(stackrig-tests PRIVATE -O0)
target_compile_definitions(stackrig-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
set_target_properties(stackrig-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_dependencies(stackrig-tests stackrig)

set(tests $<TARGET_FILE:stackrig-tests>)

# The rig holds a lock, and the lab wants both cores, so tests run one at a time.
function(suite name label)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} RUN_SERIAL ON TIMEOUT 1500
                       ENVIRONMENT STACKRIG=$<TARGET_FILE:stackrig>)
endfunction()

foreach(name unit trials host)
  suite(${name} here ${tests} --test-suite=${name})
endforeach()
suite(lab lab ${tests} --test-suite=lab)

# These run inside the guest, where systemd, the LSMs and the daemons are.
foreach(name trials apparmor daemons faults)
  suite(lab-${name} lab $<TARGET_FILE:stackrig> lab shell --file ${tests} -- ${tests} --test-suite=${name})
endforeach()
suite(lab-selinux lab $<TARGET_FILE:stackrig> lab shell --selinux --file ${tests} -- ${tests} --test-suite=selinux)
