"""``python -m marchland``."""

from marchland.analysis.cli.main import main

if __name__ == "__main__":
    main()
