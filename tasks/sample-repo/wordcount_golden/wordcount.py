"""Print how often each word of standard input occurs."""

import argparse
import re
import sys
from collections import Counter


def count(text):
    return Counter(re.findall(r"[^\W_]+(?:'[^\W_]+)*", text.lower()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--top", type=int, metavar="N", help="print only the N most frequent words")
    top = parser.parse_args().top
    if top is not None and top < 1:
        parser.error("--top must be at least 1")
    for word, times in sorted(count(sys.stdin.read()).items(), key=lambda item: (-item[1], item[0]))[:top]:
        print(times, word)


if __name__ == "__main__":
    main()
