weir_module(queue USES base LINKS PkgConfig::SQLITE)
