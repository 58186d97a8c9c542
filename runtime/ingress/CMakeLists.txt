weir_module(ingress USES script)
