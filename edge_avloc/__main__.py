from edge_avloc.commands.cli import main

main()
