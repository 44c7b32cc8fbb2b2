"""The source uses only the public names of libraries, so that a new release of one cannot quietly break it."""

import ast
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import kueue_gc

SOURCE = Path(kueue_gc.__file__).parent
# These names of named tuples, SQLAlchemy's rows, os and enum are documented, despite their underscore.
DOCUMENTED = {"_replace", "_asdict", "_fields", "_make", "_mapping", "_exit", "_value_"}


def is_private(name):
    return bool(re.fullmatch(r"_[A-Za-z]\w*", name)) and name not in DOCUMENTED


def foreign_private_names(text):
    """Finds the private names that a module imports or reads, and does not define itself."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(value=ast.Name(id="self")):
                pass  # It may come from a base class of ours. The next test looks at those of libraries.
            case ast.Attribute(attr=name) | ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(name), *_]):
                used.add(name)
            case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                used.update(name.split("."))
    return set(filter(is_private, used - defined))


def test_no_module_imports_or_reads_a_private_name_of_another():
    example = "from a._b import _c\nx._d = getattr(x, '_e')\ndef _own(): x._own()"
    assert foreign_private_names(example) == {"_b", "_c", "_d", "_e"}
    found = {str(path.relative_to(SOURCE)): foreign_private_names(path.read_text()) for path in SOURCE.rglob("*.py")}
    assert {path: names for path, names in found.items() if names} == {}


def test_no_class_overrides_or_calls_a_private_method_of_a_library():
    found = {}
    for info in pkgutil.walk_packages([str(SOURCE)], "kueue_gc."):
        if "__main__" in info.name or ".migrations." in info.name:
            continue
        module = importlib.import_module(info.name)
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.ClassDef):
                bases = [each for each in getattr(module, node.name).__mro__ if "kueue_gc" not in each.__module__]
                inherited = {name for base in bases for name in vars(base) if is_private(name)}
                found[f"{info.name}.{node.name}"] = inherited & set(re.findall(r"\w+", ast.unparse(node)))
    assert found
    assert {name: used for name, used in found.items() if used} == {}
