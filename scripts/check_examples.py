"""Checks that each public type in rustdoc's output has an example, or a link to one."""

import re
import sys
from pathlib import Path

# This is tch's own type, which the crate only passes on.
FOREIGN = {"enum.Device.html"}


def lacks_an_example(page: Path) -> bool:
    html = page.read_text()
    if page.name in FOREIGN or "Redirecting to" in html:
        return False
    description = re.search(r'<details class="toggle top-doc".*?</details>', html, re.DOTALL)
    return not description or not re.search(r"rust-example-rendered|>example of ", description[0])


def main() -> None:
    folder = Path(sys.argv[1])
    pages = [page for kind in ("struct", "enum", "trait", "type") for page in folder.rglob(f"{kind}.*.html")]
    if not pages:
        sys.exit(f"{folder} has no pages of rustdoc")
    lacking = [str(page.relative_to(folder)) for page in pages if lacks_an_example(page)]
    if lacking:
        sys.exit(f"these have no example, and no link to one: {', '.join(sorted(lacking))}")


if __name__ == "__main__":
    main()
