#!/usr/bin/env python3
"""Build, validate, run, push and export this project's tasks. Try: uv run imagectl.py --help"""

from tribranch.cli.imagectl import main

if __name__ == "__main__":
    main()
