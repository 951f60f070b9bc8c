"""Put the Markdown table on standard input into a page, after the line `<!-- table: NAME -->`.

python benchmarks/search.py | python benchmarks/publish.py docs/speed.md search
"""

import argparse
import re
import sys
from pathlib import Path

TABLE = r"(?:^\|.*\n)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("name")
    options = parser.parse_args()
    marker, page = f"<!-- table: {options.name} -->\n", options.page.read_text("utf-8")
    print(output := sys.stdin.read(), end="")
    old = re.search(f"{re.escape(marker)}{TABLE}*", page, re.MULTILINE)
    new = re.search(f"{TABLE}+", output, re.MULTILINE)
    if not (old and new):
        sys.exit("The input holds no table." if old else f"{options.page} lacks {marker}")
    options.page.write_text(page.replace(old[0], marker + new[0]), "utf-8")


if __name__ == "__main__":
    main()
