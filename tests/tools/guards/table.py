"""This gathers the guards of every area."""

import importlib
import pkgutil
from pathlib import Path

from tests.tools.guards import areas

ROOT = Path(__file__).parents[3]
SOURCE = ROOT / "gc" / "kueue_gc"

GUARDS = tuple(
    guard
    for area in pkgutil.iter_modules(areas.__path__)
    for guard in importlib.import_module(f"{areas.__name__}.{area.name}").GUARDS
)
