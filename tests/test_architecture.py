import ast
import subprocess
import sys

import pytest

from pipelines.installation import PACKAGE

# A module may import only from itself and from those before it.
LAYERS = """
    limits errors installation expressions kernels model sources workspace values formats aggregate report sinks
    execution sql stages api __init__ jobs airflow starter stack cli
""".split()  # noqa: SIM905
SOURCES = sorted(PACKAGE.rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_imports_point_one_way():
    upward = []
    for path in SOURCES:
        for package, name, *_ in (f"{name}.".split(".") for name in imports(path)):
            layer = name if name in LAYERS else "__init__"
            if package == "pipelines" and LAYERS.index(layer) > LAYERS.index(layer_of(path)):
                upward.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert not upward


@pytest.mark.parametrize(("library", "layers"), [("airflow", {"airflow", "stack"}), ("numba", {"kernels"})])
def test_few_layers_know_the_library(library, layers):
    assert {layer_of(path) for path in SOURCES for name in imports(path) if name.split(".")[0] == library} == layers


@pytest.mark.parametrize("words", [["jobs"], ["--help"]])
def test_light_commands_load_no_engine(words):
    script = (
        f"import sys; from pipelines.cli.main import execute; assert execute({words}) == 0;"
        "sys.exit(' '.join({'numba', 'distributed', 'airflow'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
