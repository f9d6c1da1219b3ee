"""Compares derived graphs with PyTorch's autograd. `python -m support.gradients FIRST COUNT [--plan]` runs many."""

import collections
import sys
from unittest import mock

import numpy as np
import torch

import cudnn
from cudnn._reference.evaluation import evaluate
from cudnn._reference.formats import Format
from cudnn._reference.given import random_nodes
from cudnn._reference.step import Evaluation
from cudnn._reference.structure import Structure

from .generated import generate
from .sampled import Sampled
from .torch_rendering import RENDERED, Rendering

# A FLOAT graph holds the constants of erf's and GELU's derivatives as FLOAT. In float64 they get their digits back.
_ROOT = np.sqrt(2 / np.pi)
EXACT = {float(np.float32(x)): x for x in (2 / np.sqrt(np.pi), _ROOT, *(n * 0.044715 * _ROOT for n in (1, 3, 6)))}


def ends(graph):
    """The outputs and the inputs of a floating-point type. No operation without a rule depends on those inputs."""
    structure, barred = Structure(graph), set()
    for node in reversed(structure.nodes):
        if node.tag not in RENDERED or barred.intersection(node.outputs.values()):
            barred.update(node.inputs.values())
        barred.update(x for port, x in node.inputs.items() if port.startswith(("EPSILON", "Dropout", "Attn_scale")))
    inputs = [x.handle for x in structure.inputs if x.format.is_float and x not in barred]
    return [y.handle for y in structure.outputs if y.format.is_float], inputs


def unrounded():
    """Has the reference keep float64 in every floating-point tensor."""

    def only_integers(method):
        return lambda self, x: np.asarray(x, np.float64) if self.is_float else method(self, x)

    return mock.patch.multiple(Format, round=only_integers(Format.round), saturated=only_integers(Format.saturated))


def run_with_unwritten_padding(evaluation, node, run=Evaluation.run):
    """NaN stands for what attention does not write."""
    run(evaluation, node)
    for x in node.outputs.values() if node.tag.startswith("SDPA") and "SEQ_LEN_Q" in node.inputs else ():
        evaluation.values[x] = evaluation.values[x].where(~evaluation.undefined.get(x, np.False_), np.nan)


@np.errstate(all="ignore")
def compare(graph, outputs, inputs, given=None, seed=0, mask=None):
    """Gives the derived graph, once its gradients have matched."""
    derived, sampled = graph.backward(outputs, inputs), Sampled(graph, given, seed, mask)
    forward, backward, noise = sampled.structure, Structure(derived), np.random.default_rng(seed)
    seeds = {y: noise.standard_normal(y.dim) for y in outputs}
    with unrounded():
        evaluation = evaluate(forward, sampled._values, sampled._masks)
        known = {x: estimate.value for x, estimate in evaluation.values.items()}
    with unrounded(), mock.patch.object(Evaluation, "run", run_with_unwritten_padding):
        written = evaluate(forward, sampled._values, sampled._masks).values
        arrays = {here: written[forward.tensors[x]].value for x, here in derived.saved.items()}
        arrays |= {derived.seeds[y]: array for y, array in seeds.items()}
        exact = {x: np.full(x.dims, EXACT[x.held]) for x in backward.tensors.values() if x.held in EXACT}
        masks = dict.fromkeys(random_nodes(backward), mask) if mask is not None else {}
        results = evaluate(backward, {x: arrays[x.handle] for x in backward.inputs} | exact, masks)
    values = Rendering(forward, known, mask).values
    loss = sum((values[forward.tensors[y]] * torch.tensor(array)).sum() for y, array in seeds.items())
    if loss.requires_grad:
        loss.backward()
    for x, gradient in derived.gradients.items():
        expected, tensor = values[forward.tensors[x]].grad, backward.tensors[gradient]
        expected = np.zeros(x.dim) if expected is None else expected.numpy()
        assert (gradient.dim, gradient.data_type) == (x.dim, x.data_type)
        # The other constants of the rules are FLOAT, which limits the agreement.
        tolerance = 1e-6 * np.abs(expected).max() + 1e-9
        np.testing.assert_allclose(results.values[tensor].value, expected, 0, tolerance, False, x.name)
    return derived


def compare_generated(seed):
    """None if the graph of this seed has nothing to differentiate."""
    _, graph, given = generate(seed, "h100", "chain")
    outputs, inputs = ends(graph)
    return compare(graph, outputs, inputs, given, seed) if outputs and inputs else None


def main(first, count, plans):
    tally, seed = collections.Counter(), first
    while tally["matched"] + tally["failed"] < count:
        try:
            derived = compare_generated(seed)
            if derived and plans:
                derived.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            tally["matched" if derived else "nothing to differentiate"] += 1
        except Exception as error:
            tally["failed"] += 1
            print(seed, type(error).__name__, " ".join(str(error).split())[:400], flush=True)
        seed += 1
    print(dict(tally))
    return tally["failed"] > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), "--plan" in sys.argv))
