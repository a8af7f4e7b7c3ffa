# Clinic under CTest. The test `smooth` fails, since its kernel reads out of bounds.
cmake_minimum_required(VERSION 3.18)
project(examples C)
enable_testing()
find_package(OpenCL REQUIRED)
find_program(CLINIC clinic REQUIRED)

add_executable(smooth smooth.c)
target_link_libraries(smooth OpenCL::OpenCL)
target_compile_options(smooth PRIVATE -g)

add_test(NAME smooth COMMAND ${CLINIC} run --sanitize -- $<TARGET_FILE:smooth>)
add_test(NAME kernels COMMAND ${CLINIC} check story3_float3.cl story5_sparks.cl
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
