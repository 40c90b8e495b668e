from tvmflow.cli import main

main()
