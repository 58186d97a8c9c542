weir_module(admin USES engine LINKS PkgConfig::CJSON)
