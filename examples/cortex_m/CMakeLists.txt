# A firmware with a model in it. The Makefile beside this file runs CMake, and then the firmware under qemu.
cmake_minimum_required(VERSION 3.18)
set(CORE m4 CACHE STRING "m0, m4, m7, m55 or rv32imc")
set(MODEL model.tflite CACHE STRING "")
set(MAIN main.c CACHE STRING "")
set(OPTIONS "" CACHE STRING "More of bufplan-compile's")

include(cores.cmake)  # In your project, that is your vendor's toolchain file.
project(firmware C)

find_package(Bufplan REQUIRED)
separate_arguments(options UNIX_COMMAND "${OPTIONS}")
bufplan_add_model(net MODEL "${MODEL}" TARGET ${triple} CPU ${cpu} OPTIONS --io-in-arena ${options})

add_executable(firmware.elf "${MAIN}" ${board})
target_include_directories(firmware.elf PRIVATE .)
target_link_libraries(firmware.elf PRIVATE net)
