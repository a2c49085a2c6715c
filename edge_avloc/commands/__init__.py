"""One module for each command. Its `main` takes the options that `edge_avloc.commands.cli` parses."""
