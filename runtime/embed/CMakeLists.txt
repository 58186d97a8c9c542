weir_module(embed USES admin)
