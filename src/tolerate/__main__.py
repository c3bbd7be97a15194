from tolerate.cli.main import main

main()
