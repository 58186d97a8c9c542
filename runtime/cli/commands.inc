/* The commands, in the order that `weir --help` lists them. */
COMMAND(run)
COMMAND(send)
COMMAND(listen)
COMMAND(import)
