"""The shared library exports what include/wick declares, and nothing else."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXDestructorDecl"}


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def declarations(node, scope=""):
    """The name of each function, and its symbol if the library has to define it."""
    children = node.get("inner", [])
    name = scope + re.sub(r"(?<=\w)(?<!operator)<.*", "", node.get("name", ""))
    if node.get("kind") in FUNCTIONS:
        is_defined = node.get("explicitlyDefaulted") or node.get("explicitlyDeleted")
        is_defined = is_defined or node.get("pure")
        is_defined = is_defined or any(child.get("kind") == "CompoundStmt" for child in children)
        yield name, None if is_defined or node.get("isImplicit") else node.get("mangledName")
    elif node.get("kind") == "VarDecl" and node.get("constexpr"):
        yield name, None
    elif node.get("kind") not in ("ClassTemplateSpecializationDecl", "FunctionTemplateDecl"):
        is_scope = node.get("kind") in ("NamespaceDecl", "CXXRecordDecl")
        for child in children:
            yield from declarations(child, name + "::" if is_scope else scope)


@pytest.fixture(scope="module")
def declared():
    if not shutil.which("clang++-19"):
        pytest.skip("Clang 19 reads the headers")
    source = "".join(f"#include <wick/{h.name}>\n" for h in (ROOT / "include/wick").iterdir())
    flags = "-std=c++20", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang"
    flags += "-ast-dump-filter=wick", f"-I{ROOT}/include", "-xc++", "-"
    dump = output_of("clang++-19", *flags, input=source)
    nodes = json.loads("[" + dump.replace("\n}\n{", "\n},{") + "]")
    return [function for node in nodes for function in declarations(node)]


def exported(wick, *flags):
    library = wick.binary.parents[1] / "lib/libwick.so"
    return output_of("nm", "-D", "--defined-only", "-j", *flags, library).splitlines()


def test_every_public_function_is_exported(wick, declared):
    symbols = {symbol for _, symbol in declared if symbol}
    assert len(symbols) > 300
    assert symbols - set(exported(wick)) == set()
    for template in "Convolution", "BasicOptimizer":
        assert any(template in symbol for symbol in exported(wick))


def test_nothing_else_is_exported(wick, declared):
    names = {name for name, _ in declared}
    classes = {name.rpartition("::")[0] for name in names}

    def is_public(symbol):
        bare = re.sub(
            r"\[abi:\w+\]|(?<=\w)(?<!operator)<.*?>+(?=::|$)", "", symbol.split("(wick")[0]
        )
        if match := re.fullmatch(r"(?:typeinfo|typeinfo name|vtable) for (.*)", bare):
            return match[1] in classes
        return re.match(r"(.*?operator\(\)|[^(]*)", bare)[0] in names

    assert [symbol for symbol in exported(wick, "--demangle") if not is_public(symbol)] == []
