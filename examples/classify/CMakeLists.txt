cmake_minimum_required(VERSION 3.21)
project(Classify LANGUAGES C)

set(MODEL ${PROJECT_SOURCE_DIR}/model CACHE PATH "The folder that prepare.py wrote")

find_package(Tenon REQUIRED)
add_tensor_module(resnet SOURCES ${MODEL}/resnet.onnx)

add_executable(classify classify.c)
target_include_directories(classify PRIVATE ${MODEL})
target_link_libraries(classify PRIVATE resnet stb)
