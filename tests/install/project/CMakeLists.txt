# SPDX-License-Identifier: MIT
cmake_minimum_required(VERSION 3.19)
project(words CXX)

find_package(pagegc 0.1 REQUIRED)
add_executable(words words.cpp)
target_link_libraries(words PRIVATE pagegc::pagegc)

add_executable(words-static words.cpp)
target_link_libraries(words-static PRIVATE pagegc::static)

add_library(engine SHARED engine.cpp)
target_link_libraries(engine PUBLIC pagegc::pagegc)
add_executable(host host.cpp)
target_link_libraries(host PRIVATE engine)

# A second search is harmless, and a version that is not there is not found.
find_package(pagegc 0.1...<1000 REQUIRED)
foreach(version 1000 0.1000 0.0...<0.1)
  set(found "${pagegc_DIR}")
  find_package(pagegc ${version} QUIET)
  if(pagegc_FOUND)
    message(FATAL_ERROR "pagegc ${pagegc_VERSION} passes for ${version}")
  endif()
  set(pagegc_DIR "${found}" CACHE PATH "" FORCE)
endforeach()
