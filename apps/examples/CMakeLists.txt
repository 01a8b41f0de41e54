cmake_minimum_required(VERSION 3.16)
project(farm C CXX Fortran)
find_package(spidercube REQUIRED)

add_executable(farm-c c/farm.c)
target_link_libraries(farm-c spidercube::spidercube)

add_executable(farm-c-static c/farm.c)
target_link_libraries(farm-c-static spidercube::static)

add_executable(farm-cpp cpp/farm.cpp)
target_link_libraries(farm-cpp spidercube::spidercube)

add_executable(farm-fortran fortran/farm.f90 fortran/primes.f)
target_link_libraries(farm-fortran spidercube::fortran)

add_executable(tracks-cpp cpp/tracks.cpp)
target_link_libraries(tracks-cpp spidercube::tracker)
