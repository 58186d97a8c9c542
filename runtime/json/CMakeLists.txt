weir_module(json USES base)
