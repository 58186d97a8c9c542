include(${PROJECT_SOURCE_DIR}/cmake/Llhttp.cmake)
weir_module(http USES base LINKS weir_llhttp PkgConfig::SSL PkgConfig::ZLIB)
