"""The Python blocks of the manual's page, and the sample, pass their own checks."""

import runpy

from support.jax_emulated import on
from support.manual import JAX_PAGE, ROOT, blocks


@on()
def test_the_examples(launches):
    names = {}
    for block in blocks("python", [JAX_PAGE]):
        exec(compile("\n" * (block.line - 1) + block.code, JAX_PAGE, "exec"), names)
    assert {"SDPA", "SDPA_BACKWARD", "MATMUL"} <= {tag for tags in launches for tag in tags}


@on()
def test_the_sample(launches, capsys):
    runpy.run_path(str(ROOT / "samples/python/jax_training.py"))["main"]()
    assert "max error" in capsys.readouterr().out
    assert {"SDPA", "SDPA_BACKWARD", "MATMUL"} <= {tag for tags in launches for tag in tags}
