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
    parser.add_argument("names", nargs="+", help="one for each table, in order")
    options = parser.parse_args()
    page = options.page.read_text("utf-8")
    print(output := sys.stdin.read(), end="")
    tables = re.findall(f"{TABLE}+", output, re.MULTILINE)
    if len(tables) < len(options.names):
        sys.exit("The input holds too few tables.")
    for name, table in zip(options.names, tables, strict=False):
        marker = f"<!-- table: {name} -->\n"
        if not (old := re.search(f"{re.escape(marker)}{TABLE}*", page, re.MULTILINE)):
            sys.exit(f"{options.page} lacks {marker}")
        page = page.replace(old[0], marker + table)
    options.page.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
