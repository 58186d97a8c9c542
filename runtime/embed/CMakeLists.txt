weir_module(embed USES engine)
