cmake_minimum_required(VERSION 3.21)
project(Tenon VERSION 0.2.0 DESCRIPTION "Compiles ONNX models and TVMScript into plain native libraries" LANGUAGES C CXX)

option(TENON_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TENON_WERROR "Treat compiler warnings as errors" OFF)
option(TENON_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TENON_FUZZ "Build the libFuzzer targets, with those sanitizers; this needs Clang" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Ninja starts `tenon` twice for each batch of units, so start-up time matters: it is linked statically and not as a PIE.
include(targets/llvm/find.cmake)

# A missing library would otherwise show only minutes into the build. Each pair is a file and its Debian package.
set(missing_files "")
set(missing_packages "")
foreach(pair libsqlite3.a:libsqlite3-dev libxxhash.a:libxxhash-dev libjansson.a:libjansson-dev
        libprotobuf-nanopb.a:libnanopb-dev libz.a:zlib1g-dev libzstd.a:libzstd-dev)
    string(REGEX MATCH "(.*):(.*)" unused ${pair})
    set(library library-NOTFOUND)
    find_library(library ${CMAKE_MATCH_1} PATHS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} NO_CACHE)
    if(NOT library)
        string(APPEND missing_files " ${CMAKE_MATCH_1}")
        string(APPEND missing_packages " ${CMAKE_MATCH_2}")
    endif()
endforeach()
if(missing_files)
    message(FATAL_ERROR "Tenon needs these static libraries:${missing_files}\n"
        "On Debian or Ubuntu, run: sudo apt install${missing_packages}")
endif()

add_library(tenon_options INTERFACE)
target_include_directories(tenon_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tenon_options INTERFACE _GNU_SOURCE)
# Contraction is off so that constants fold to the same bits on every build machine.
target_compile_options(tenon_options INTERFACE -ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wformat=2
    -Wstrict-prototypes -Wmissing-prototypes -Wundef $<$<BOOL:${TENON_WERROR}>:-Werror>)
# Inside a project that has no build type, the compiler should still be fast.
target_compile_options(tenon_options INTERFACE $<$<CONFIG:>:-O2>)
if(TENON_FUZZ)
    target_compile_options(tenon_options INTERFACE -fsanitize=fuzzer-no-link)
endif()
if(TENON_SANITIZE OR TENON_FUZZ)
    target_compile_options(tenon_options INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all -g)
    target_link_options(tenon_options INTERFACE -fsanitize=address,undefined)
endif()

# A layer is a folder: every C file in it, and the layers and libraries that it may use.
function(tenon_layer name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
    list(FILTER sources EXCLUDE REGEX "/targets/runtime/|/driver/main\\.c$")
    add_library(tenon_${name} STATIC ${sources})
    target_link_libraries(tenon_${name} PUBLIC tenon_options ${ARGN})
endfunction()
tenon_layer(core libxxhash.a libjansson.a libprotobuf-nanopb.a m)
tenon_layer(targets tenon_core ${llvm_libraries} libz.a libzstd.a)
tenon_layer(store tenon_core libsqlite3.a pthread ${CMAKE_DL_LIBS})
tenon_layer(graphgen tenon_store)
tenon_layer(driver tenon_graphgen tenon_targets)
target_include_directories(tenon_targets SYSTEM PRIVATE ${llvm_includes})
target_include_directories(tenon_driver SYSTEM PRIVATE ${llvm_includes})
target_compile_definitions(tenon_driver PRIVATE TENON_VERSION="${PROJECT_VERSION}")

add_executable(tenon driver/main.c)
target_link_libraries(tenon PRIVATE tenon_driver)
target_link_options(tenon PRIVATE -no-pie -static-libstdc++ -static-libgcc LINKER:--gc-sections,--build-id=sha1)
set_target_properties(tenon PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${PROJECT_SOURCE_DIR}/driver/startup.ld)
include(CheckLinkerFlag)
check_linker_flag(C "-T${PROJECT_SOURCE_DIR}/driver/startup.ld" TENON_LINKER_INSERTS_SECTIONS)
if(TENON_LINKER_INSERTS_SECTIONS)
    target_link_options(tenon PRIVATE -T${PROJECT_SOURCE_DIR}/driver/startup.ld)
endif()

if(TENON_TESTS)
    enable_testing()
endif()

# A folder with more to build than its C files says so in a build.cmake.
file(GLOB folder_rules CONFIGURE_DEPENDS core/*/build.cmake targets/build.cmake targets/*/build.cmake
    integrations/build.cmake)
foreach(rules IN LISTS folder_rules)
    include(${rules})
endforeach()

if(TENON_TESTS)
    add_subdirectory(tests)
endif()
