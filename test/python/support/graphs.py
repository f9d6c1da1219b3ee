"""Small graphs that several test files use."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace


def matmul_bias_gelu(graph, batch=2, m=72, k=40, n=56):
    a = graph.tensor([batch, m, k], [m * k, k, 1], name="a")
    b = graph.tensor([batch, k, n], [k * n, n, 1], name="b")
    bias = graph.tensor([1, 1, n], [n, n, 1], name="bias")
    y = graph.gelu(graph.bias(graph.matmul(a, b, name="product"), bias), name="activation").set_output(True)
    return SimpleNamespace(a=a, b=b, bias=bias, y=y)


def qkv(graph, b=2, h=4, s=128, d=64, **options):
    return [graph.tensor([b, h, s, d], [h * s * d, s * d, d, 1], name=name, **options) for name in "qkv"]


def child_environment(**changes):
    """A value of None removes the variable. By default the child can import `support`."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
    return {name: value for name, value in (os.environ | {"PYTHONPATH": path} | changes).items() if value is not None}


def run_python(*arguments, **environment):
    """Runs another interpreter and returns its output."""
    variables = child_environment(**environment)
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
