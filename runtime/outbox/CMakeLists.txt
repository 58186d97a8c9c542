weir_module(outbox USES plan)
