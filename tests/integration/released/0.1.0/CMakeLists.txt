cmake_minimum_required(VERSION 3.21)
project(Released LANGUAGES C)
find_package(Tenon 0.1 REQUIRED)

add_tensor_module(model SOURCES model.py DIMS n=1..512 TARGET llvm OPTIONS $<$<CONFIG:Debug>:--checked> STATIC)
add_executable(call call.c)
target_link_libraries(call PRIVATE model)
install(TARGETS model EXPORT models)

add_tensor_module(linear SOURCES product=linear.py:Model PARAMS w.safetensors PREFIX p SHARED EXTERNAL_WEIGHTS)
set(weights "$<GENEX_EVAL:$<TARGET_PROPERTY:linear,TENON_WEIGHTS>>")
install(TARGETS linear)
install(FILES "${weights}" TYPE LIB)

add_tensor_module(bare SOURCES model.py FREESTANDING DEPENDS linear.py EXCLUDE_FROM_ALL)

enable_testing()
add_tensor_module_test(values MODULE linear ARGS x.npy RESULTS y.npy ENTRY product RTOL 1e-4 ATOL 1e-5)
