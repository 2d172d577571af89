"""Writes wick/_core.pyi from the built extension: write_stub.py NANOBIND_FOLDER PACKAGE_FOLDER."""

import ast
import builtins
import importlib
import sys
import types
from pathlib import Path

# Tensors compare by element, numbers go with either side of an operator, and Python takes the first
# overload that fits.
HEADER = """# mypy: disable-error-code="misc, overload-overlap, override"
import builtins
import typing
import wick._core
"""


class Qualifier(ast.NodeTransformer):
    """Within a class, `float` or `dtype` may name a member. As a type, it has to be spelt out."""

    def __init__(self, members: set[str], classes: set[str]) -> None:
        self.members = members
        self.classes = classes

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.members & self.classes:
            return ast.Name(f"wick._core.{node.id}")
        if node.id in self.members and hasattr(builtins, node.id):
            return ast.Name(f"builtins.{node.id}")
        return node


def complete_annotations(scope: ast.Module | ast.ClassDef, classes: set[str]) -> None:
    functions = [node for node in scope.body if isinstance(node, ast.FunctionDef)]
    members = {function.name for function in functions}
    members |= {ast.unparse(node.targets[0]) for node in scope.body if isinstance(node, ast.Assign)}
    qualifier = Qualifier(members if isinstance(scope, ast.ClassDef) else set(), classes)
    for function in functions:
        for argument in (function.args.vararg, function.args.kwarg):
            if argument and not argument.annotation:
                argument.annotation = ast.Name("typing.Any")
        function.args = qualifier.visit(function.args)
        function.returns = function.returns and qualifier.visit(function.returns)


def main(nanobind: Path, package: Path) -> None:
    # An empty package, since the real one needs NumPy, which a build can do without.
    sys.modules["wick"] = types.ModuleType("wick")
    sys.modules["wick"].__path__ = [str(package)]
    core = importlib.import_module("wick._core")
    sys.path += [str(nanobind), str(nanobind / "src")]
    generator = importlib.import_module("stubgen").StubGen(core, include_private=True, quiet=True)
    generator.put(core)
    stub = ast.parse(generator.get().replace("os.PathLike", "os.PathLike[str]"))
    classes = {node.name: node for node in stub.body if isinstance(node, ast.ClassDef)}
    for scope in (stub, *classes.values()):
        complete_annotations(scope, set(classes))
    (package / "_core.pyi").write_text(f"{HEADER}{ast.unparse(stub)}\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
