from tidegate.ui.cli.main import main

main()
