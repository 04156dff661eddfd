from snapdiff.cli.app import main

if __name__ == "__main__":  # and not in a worker of --jobs
    main()
