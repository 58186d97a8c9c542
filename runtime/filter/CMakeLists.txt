weir_module(filter USES event)
