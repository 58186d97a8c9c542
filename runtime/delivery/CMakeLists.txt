weir_module(delivery USES outbox)
