/* The commands, in the order that `weir --help` lists them. */
