cmake_minimum_required(VERSION 3.22...4.0)
project(lrcore LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_levels baseline v3 v4)
else()
  set(all_levels baseline)
endif()
set(LRCORE_LEVELS "${all_levels}" CACHE STRING "Instruction sets to build: baseline, v3, v4")
option(LRCORE_WERROR "Treat warnings in lrcore's own code as errors" OFF)
option(LRCORE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(LRCORE_BENCHMARKS "Build the C++ microbenchmarks" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

add_library(lrcore_headers INTERFACE)
target_include_directories(lrcore_headers INTERFACE cpp)
target_link_libraries(lrcore_headers INTERFACE Eigen3::Eigen OpenMP::OpenMP_CXX)
target_compile_definitions(lrcore_headers INTERFACE EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)
target_compile_options(lrcore_headers INTERFACE
  -Wall -Wextra -ffp-contract=fast -fno-math-errno $<$<BOOL:${LRCORE_WERROR}>:-Werror>)
if(LRCORE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(lrcore_headers INTERFACE ${sanitizers} -O1 -g1)
  target_link_options(lrcore_headers INTERFACE ${sanitizers})
endif()

python_add_library(probe MODULE WITH_SOABI cpp/probe.cpp)
install(TARGETS probe DESTINATION lrcore/_native)

# One module per instruction set, sharing no object file: mixed flags break Eigen's alignment.
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
set_source_files_properties(cpp/bindings/module.cpp PROPERTIES
  COMPILE_DEFINITIONS "LRCORE_MODULE=$<TARGET_PROPERTY:NAME>")
foreach(level IN LISTS LRCORE_LEVELS)
  pybind11_add_module(kernels_${level} NO_EXTRAS ${binding_sources})
  target_link_libraries(kernels_${level} PRIVATE lrcore_headers)
  if(NOT level STREQUAL "baseline")
    target_compile_options(kernels_${level} PRIVATE -march=x86-64-${level})
  endif()
  if(level STREQUAL "v4" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 warns about its own AVX-512 intrinsics.
    target_compile_options(kernels_${level} PRIVATE -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
  install(TARGETS kernels_${level} DESTINATION lrcore/_native)
endforeach()

if(LRCORE_BENCHMARKS)
  add_subdirectory(bench/cpp)
endif()
