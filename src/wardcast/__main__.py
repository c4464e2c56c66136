"""`python -m wardcast`, for machines whose policy blocks the installed launcher."""

from wardcast.cli import main

if __name__ == "__main__":
    main()
