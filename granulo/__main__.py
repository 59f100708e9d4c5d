from granulo.cli import main

main()
