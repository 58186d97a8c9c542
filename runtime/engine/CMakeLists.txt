weir_module(engine USES ingress delivery)
