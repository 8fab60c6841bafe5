#!/usr/bin/env python3
"""The name that HUD's template and its guide use for imagectl.py."""

from tribranch.cli.imagectl import main

if __name__ == "__main__":
    main()
