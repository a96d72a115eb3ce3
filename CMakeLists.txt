cmake_minimum_required(VERSION 3.20...4.0)
project(linfast LANGUAGES CXX)

option(LINFAST_WERROR "Treat compiler warnings as errors" OFF)
option(LINFAST_PYTHON "Build the Python extension modules" ON)
option(LINFAST_TESTS "Build the C++ tests" OFF)
set(LINFAST_EIGEN_DIR "" CACHE PATH "Folder of Eigen3Config.cmake, to use in place of cmeel-eigen")
set(LINFAST_ISAS "" CACHE STRING "Instruction sets to build; by default all of the architecture's")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR MSVC)
  message(FATAL_ERROR "linfast needs GCC or Clang (clang++, not clang-cl), for their vector extensions.")
endif()
find_package(Threads REQUIRED)

if(LINFAST_PYTHON)
  find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
endif()
if(NOT LINFAST_EIGEN_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file('cmeel.prefix/share/eigen3/cmake').as_posix())"
    OUTPUT_VARIABLE LINFAST_EIGEN_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
set(Eigen3_DIR "${LINFAST_EIGEN_DIR}")
find_package(Eigen3 CONFIG REQUIRED NO_DEFAULT_PATH)

# Double-double arithmetic breaks if the compiler fuses or reorders operations.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-psabi)
add_compile_options($<$<BOOL:${LINFAST_WERROR}>:-Werror>)
include_directories(cpp)

if(NOT LINFAST_ISAS)
  include(CheckCXXSymbolExists)
  check_cxx_symbol_exists(__x86_64__ "" targets_x86_64)
  check_cxx_symbol_exists(__aarch64__ "" targets_arm64)
  if(targets_x86_64)
    set(LINFAST_ISAS avx512 avx2 baseline)
  elseif(targets_arm64)
    set(LINFAST_ISAS neon)
  else()
    set(LINFAST_ISAS baseline)
  endif()
endif()
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)

# The whole core is built once for each instruction set, and each build is an extension module of its
# own, so the linker never mixes their code.
file(GLOB core_sources CONFIGURE_DEPENDS
     cpp/base/*.cpp cpp/runtime/*.cpp cpp/kernels/*.cpp cpp/linalg/*.cpp cpp/moments/*.cpp cpp/models/*.cpp
     cpp/smoothers/*.cpp cpp/nonlinear/*.cpp)
foreach(isa IN LISTS LINFAST_ISAS)
  add_library(core_${isa} OBJECT ${core_sources})
  target_compile_options(core_${isa} PRIVATE ${flags_${isa}})
  target_compile_definitions(core_${isa} PRIVATE EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE)
  target_link_libraries(core_${isa} PRIVATE Eigen3::Eigen)
  target_precompile_headers(core_${isa} PRIVATE <algorithm> <cmath> <functional> <memory> <mutex> <numeric>
                            <optional> <span> <stdexcept> <string> <vector> cpp/base/simd.hpp)
  set_property(TARGET core_${isa} PROPERTY isa ${isa})
endforeach()
set_source_files_properties(cpp/runtime/build.cpp PROPERTIES COMPILE_DEFINITIONS
  "LINFAST_ISA=\"$<TARGET_PROPERTY:isa>\";LINFAST_EIGEN_VERSION=\"${Eigen3_VERSION}\"")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 warns of the undefined vectors in its own AVX-512 intrinsics, which Eigen calls.
  set_source_files_properties(cpp/linalg/plain.cpp PROPERTIES COMPILE_OPTIONS
                              "-Wno-uninitialized;-Wno-maybe-uninitialized")
endif()

# Eigen's LU binds a reference to the null data of an empty block, and never reads it.
set_property(SOURCE cpp/linalg/plain.cpp cpp/linalg/extended_lu.cpp APPEND PROPERTY COMPILE_OPTIONS
             -fno-sanitize=null)
set_property(SOURCE cpp/linalg/plain.cpp cpp/linalg/extended_lu.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

if(LINFAST_PYTHON)
  python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu.cpp)
  install(TARGETS _cpu DESTINATION linfast/_native)

  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  list(FILTER binding_sources EXCLUDE REGEX "/cpu\\.cpp$")
  add_library(bindings OBJECT ${binding_sources})
  target_link_libraries(bindings PRIVATE pybind11::module)
  target_precompile_headers(bindings PRIVATE cpp/bindings/common.hpp)
  target_compile_options(bindings PRIVATE $<$<CONFIG:Release>:-O2>)
  target_compile_definitions(bindings PRIVATE LINFAST_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")

  foreach(isa IN LISTS LINFAST_ISAS)
    # The core comes first, so that its copy of a shared inline function is the one that is kept.
    python_add_library(module_${isa} MODULE WITH_SOABI
                       $<TARGET_OBJECTS:core_${isa}> $<TARGET_OBJECTS:bindings>)
    target_link_libraries(module_${isa} PRIVATE Threads::Threads)
    set_target_properties(module_${isa} PROPERTIES
                          OUTPUT_NAME _linfast LIBRARY_OUTPUT_DIRECTORY ${isa} LINKER_LANGUAGE CXX)
    install(TARGETS module_${isa} DESTINATION linfast/_native/${isa})
  endforeach()
endif()

if(LINFAST_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
