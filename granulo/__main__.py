from granulo.cli.main import main

main()
