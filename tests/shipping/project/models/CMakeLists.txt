find_package(Tenon 0.1 REQUIRED)

add_tensor_module(affine SOURCES affine.py PARAMS weights.index.json STATIC OPTIONS "$<$<CONFIG:Debug>:--checked>")
add_tensor_module(twin SOURCES affine.py PARAMS w.safetensors b.safetensors SHARED)
set_target_properties(twin PROPERTIES OUTPUT_NAME renamed VERSION 1.2.3 SOVERSION 1)

# Scripts that call C, and one that the build generates.
add_custom_command(OUTPUT made.py COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/calls.py made.py VERBATIM)
add_tensor_module(calls SOURCES first=made.py:Calls DIMS n=1..4 PREFIX my TARGET c)
target_sources(calls PRIVATE negate.c)

add_tensor_module_test(static MODULE affine ARGS x.npy RESULTS y.npy)
add_tensor_module_test(shared MODULE twin ARGS x.npy RESULTS y.npy)
add_tensor_module_test(tolerant MODULE twin ARGS x.npy RESULTS near.npy ATOL 0.2)
add_tensor_module_test(wrong MODULE twin ARGS x.npy RESULTS near.npy)
