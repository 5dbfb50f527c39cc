# One binary starts on every x86-64 Linux with glibc 2.34 or later, wherever it was built.
if(STACKRIG_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  return()
endif()

# Calls of these go to host/old_glibc.cpp, those in libstdc++ and libgcc too.
foreach(name arc4random _dl_find_object __isoc23_strtol __isoc23_strtoll __isoc23_strtoul
             __isoc23_strtoull)
  target_link_options(host INTERFACE LINKER:--wrap=${name})
endforeach()

# Some linkers pack relocations by default, which takes glibc 2.36.
include(CheckLinkerFlag)
check_linker_flag(CXX LINKER:--fatal-warnings,-z,nopack-relative-relocs CAN_LEAVE_RELOCATIONS_UNPACKED)
if(CAN_LEAVE_RELOCATIONS_UNPACKED)
  target_link_options(host INTERFACE LINKER:-z,nopack-relative-relocs)
endif()

if(STACKRIG_TESTS)
  add_test(NAME portable COMMAND ${PROJECT_SOURCE_DIR}/tests/portable.sh $<TARGET_FILE:stackrig>)
  set_tests_properties(portable PROPERTIES LABELS here)
endif()
