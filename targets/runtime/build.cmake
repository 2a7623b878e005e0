# The runtime is joined into one source, compiled for this machine, and both are embedded in `tenon`.
set(runtime_parts ../../core/host/abi.h ../../core/host/steps.h types.h manifest.h features.h accelerator.h runtime.h
    system.h systems/bare.c systems/posix.c systems/linux.c systems/cgroups.c systems/unix.c systems/windows.c
    systems/wasi.c systems/stdio.c hosted.c cache.c pool.c float_mode.c memory.c message.c values.c strides.c results.c
    stack.c frame.c steps.c arguments.c measure.c call.c ffi.c)
list(TRANSFORM runtime_parts PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(runtime_folder ${PROJECT_BINARY_DIR}/runtime)

# A library is linked against the C library alone, with no help from the compiler's own. Some compilers define macros
# that give the C library's functions other names.
set(runtime_options -std=c11 -O2 -fno-stack-protector -fno-strict-aliasing -U_FORTIFY_SOURCE
    -U_FILE_OFFSET_BITS -U_TIME_BITS)
list(JOIN runtime_options " " runtime_options_text)
list(APPEND runtime_options -Wall -Wextra -Wpedantic -Wshadow)
if(TENON_WERROR)
    list(APPEND runtime_options -Werror)
endif()
# These are the options of platform_c_options(), in core/support/platform.c.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    list(APPEND runtime_options -fPIC -mbranch-protection=bti -mno-outline-atomics)
else()
    list(APPEND runtime_options -fPIC -fcf-protection=full)
endif()

add_custom_command(OUTPUT ${runtime_folder}/embedded.c ${runtime_folder}/runtime.c ${runtime_folder}/runtime.o
    COMMAND ${CMAKE_COMMAND} "-DPARTS=${runtime_parts}" -DFOLDER=${runtime_folder}
        "-DOPTIONS=${runtime_options_text}" -P ${CMAKE_CURRENT_LIST_DIR}/join.cmake
    COMMAND ${CMAKE_C_COMPILER} ${runtime_options}
        -c ${runtime_folder}/runtime.c -o ${runtime_folder}/runtime.o
    DEPENDS ${runtime_parts} ${CMAKE_CURRENT_LIST_DIR}/entry.c ${CMAKE_CURRENT_LIST_DIR}/guest.c
        ${CMAKE_CURRENT_LIST_DIR}/join.cmake ${CMAKE_CURRENT_LIST_DIR}/parts.cmake
    COMMENT "Compiling the runtime"
    VERBATIM)
target_sources(tenon_targets PRIVATE ${runtime_folder}/embedded.c)
set_source_files_properties(${runtime_folder}/embedded.c PROPERTIES COMPILE_OPTIONS -Wa,-I${runtime_folder}
    OBJECT_DEPENDS ${runtime_folder}/runtime.o)

include(${CMAKE_CURRENT_LIST_DIR}/cuda/build.cmake)
