weir_module(event USES json)
