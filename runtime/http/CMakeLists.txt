include(${PROJECT_SOURCE_DIR}/cmake/Llhttp.cmake)
weir_module(http USES json LINKS weir_llhttp PkgConfig::SSL PkgConfig::ZLIB)
