from snapdiff.cli.app import main

main()
