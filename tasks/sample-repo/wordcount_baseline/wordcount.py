"""Print how often each word of standard input occurs."""

import sys
from collections import Counter


def count(text):
    return Counter(text.split())


def main():
    for word, times in count(sys.stdin.read()).items():
        print(times, word)


if __name__ == "__main__":
    main()
