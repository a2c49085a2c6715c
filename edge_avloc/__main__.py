from edge_avloc.cli import main

main()
