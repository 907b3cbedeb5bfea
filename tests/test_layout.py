"""Imports point one way, and the kernels are right on any processor."""

import ast
import graphlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from boltzkit.compute.simd import HAS_AVX512

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "boltzkit"
LEVELS = [["__main__"], ["cli"], ["report"], ["datasets"], ["io"], ["rbm", "nmf", "phase"], ["storage"], ["compute"]]
LEVEL = {name: at for at, names in enumerate(LEVELS) for name in names}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def imported_parts(path):
    names = (name.split(".") for name in imported_names(path))
    return (name[1] for name in names if name[0] == "boltzkit" and name[1:] and name[1] in LEVEL)


def test_imports_point_down():
    upward = [
        (str(path.relative_to(PACKAGE)), part)
        for path in PACKAGE.rglob("*.py")
        if (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) != "__init__"
        for part in imported_parts(path)
        if part != own and LEVEL[part] <= LEVEL[own]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    modules = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {name: set(imported_names(path)) & set(modules) for name, path in modules.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(modules)
    assert "boltzkit.rbm.model" in graph["boltzkit.rbm.backend.engine"]


def test_nothing_imports_pytorch():
    code = "import sys; from boltzkit import *; import boltzkit.cli, boltzkit.report; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("processor", ["generic", "own"])
def test_kernels_with_bounds_checks(processor, tmp_path):
    """A generic processor takes the paths of AVX2 and Arm. Numba's cache ignores bounds checks, so it is fresh."""
    if processor == "own" and not HAS_AVX512:
        pytest.skip("Only AVX-512 has paths of its own")
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    settings |= {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""} if processor == "generic" else {}
    files = [f"tests/{part}/test_kernels.py" for part in ("rbm", "nmf", "phase")]
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *files]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
