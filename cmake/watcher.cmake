# The program that watches processes runs in the kernel. Clang compiles it, and the rig carries it.
set(watcher_object "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(watcher_object watcher.bpf.o)
  set(watcher_flags -target bpf -mcpu=v3 -D__TARGET_ARCH_x86 -I${PROJECT_SOURCE_DIR}
                    -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
  list(JOIN watcher_flags "\n" lines)
  file(WRITE ${PROJECT_BINARY_DIR}/watcher_flags.txt "${lines}\n")
  add_custom_command(
    OUTPUT ${watcher_object}
    COMMAND ${BPF_COMPILER} ${watcher_flags} -O2 -g -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -Wall
            $<$<BOOL:${STACKRIG_WERROR}>:-Werror> -c ${PROJECT_SOURCE_DIR}/host/watcher.bpf.c
            -o ${watcher_object}
    DEPENDS host/watcher.bpf.c host/watcher.h
    COMMAND_EXPAND_LISTS VERBATIM)
endif()
add_custom_command(
  OUTPUT embedded_watcher.cpp
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=${watcher_object} -DHEADER=host/event_log.hpp
          -DBYTES=stackrig::watcher_object -DOUTPUT=embedded_watcher.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake
  DEPENDS ${watcher_object} cmake/embed_program.cmake
  VERBATIM)
add_library(carried_watcher STATIC ${PROJECT_BINARY_DIR}/embedded_watcher.cpp)
