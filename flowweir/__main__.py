from flowweir.cli import main

main()
