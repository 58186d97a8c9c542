/* The commands, in the order that `weir --help` lists them. */
COMMAND(send)
COMMAND(listen)
COMMAND(import)
