/* The commands, in the order that `weir --help` lists them. */
COMMAND(run)
COMMAND(test)
COMMAND(send)
COMMAND(listen)
COMMAND(import)
