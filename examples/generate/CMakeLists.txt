cmake_minimum_required(VERSION 3.21)
project(Generate LANGUAGES C)

set(MODEL ${PROJECT_SOURCE_DIR}/model CACHE PATH "A folder that ONNX Runtime GenAI's builder wrote")
set(PRECISION float32 CACHE STRING "To which a model of floats is rounded: float32, bfloat16, int8 or int4")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${MODEL}/genai_config.json)
file(READ ${MODEL}/genai_config.json config)

string(JSON file GET "${config}" model decoder filename)
string(JSON LAYERS GET "${config}" model decoder num_hidden_layers)
string(JSON HEADS GET "${config}" model decoder num_key_value_heads)
string(JSON HEAD_SIZE GET "${config}" model decoder head_size)
string(JSON CONTEXT GET "${config}" model context_length)
string(JSON END_TOKENS GET "${config}" model eos_token_id)
string(REGEX REPLACE "[][ \n]" "" END_TOKENS "${END_TOKENS}")
string(JSON positions ERROR_VARIABLE TAKES_NO_POSITIONS GET "${config}" model decoder inputs position_ids)

# The model's function has a parameter for each cache, before and after the step.
math(EXPR last "2 * ${LAYERS} - 1")
foreach(index RANGE ${last})
  list(APPEND EACH_CACHE "&(caches)[${index}]")
endforeach()
list(JOIN EACH_CACHE ", " EACH_CACHE)
configure_file(config.h.in config.h)

find_package(Tenon REQUIRED)
add_tensor_module(model SHARED SOURCES ${MODEL}/${file} DIMS batch_size=1 PRECISION ${PRECISION})

add_executable(generate generate.c)
target_include_directories(generate PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(generate PRIVATE model)
