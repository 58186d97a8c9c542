weir_module(blob USES event http)
