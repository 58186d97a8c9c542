cmake_minimum_required(VERSION 3.21)
project(weir_hosts LANGUAGES C CXX)

find_package(weir REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)

add_executable(minimal minimal.c)
target_link_libraries(minimal PRIVATE weir::static)

add_executable(shop shop.c)
target_link_libraries(shop PRIVATE weir::weir)

add_executable(ticker ticker.c)
target_link_libraries(ticker PRIVATE weir::weir PkgConfig::UV)

add_executable(futures futures.cpp)
target_link_libraries(futures PRIVATE weir::weir)
target_compile_features(futures PRIVATE cxx_std_17)
