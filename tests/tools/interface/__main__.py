"""Records the interface of a checkout: python -m tests.tools.interface CHECKOUT FOLDER [PART...]"""

import argparse
from pathlib import Path

from tests.tools.interface.facts import running_source
from tests.tools.interface.parts import PARTS, record

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkout", type=Path)
parser.add_argument("folder", type=Path, help="gets a file for each part")
parser.add_argument("parts", nargs="*", default=PARTS, help=f"of {', '.join(PARTS)}")
args = parser.parse_args()
args.folder.mkdir(parents=True, exist_ok=True)
with running_source(args.checkout.absolute() / "gc"):
    for part in args.parts:
        facts = sorted(record(part, args.checkout))
        (args.folder / f"{part}.txt").write_text("".join(f"{fact}\n" for fact in facts))
        print(f"{part}: {len(facts)} facts")
