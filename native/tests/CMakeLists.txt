# The C tests, as one static program so that an emulator needs no libraries for it. tests/arm builds and feeds it.
cmake_minimum_required(VERSION 3.20)
project(noctule_tests LANGUAGES C)

add_subdirectory(.. core)

add_executable(check_core case.c check_core.c)
target_compile_options(check_core PRIVATE -Wall -Wextra)
target_link_options(check_core PRIVATE -static)
target_link_libraries(check_core PRIVATE noctule_core)
