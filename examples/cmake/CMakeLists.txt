cmake_minimum_required(VERSION 3.21)
project(Tuner LANGUAGES C)

find_package(Tenon REQUIRED)
add_tensor_module(pitch SOURCES pitch.py)

add_executable(tuner main.c)
target_link_libraries(tuner PRIVATE pitch m)

enable_testing()
add_tensor_module_test(hears_middle_c MODULE pitch ARGS test/sound.npy RESULTS test/pitch.npy test/level.npy)
