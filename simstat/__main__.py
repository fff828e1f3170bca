from simstat.cli import main

main()
