"""The inputs that cudnn.verify would make, and its comparison, with no GPU."""

import numpy as np

from cudnn._reference.evaluation import evaluate
from cudnn._reference.given import read_inputs, read_masks
from cudnn._reference.layout import Layout
from cudnn._reference.structure import Structure
from cudnn._verify.comparison import Expectation
from cudnn._verify.samples import Sampler
from cudnn._verify.saved import make_consistent


class Sampled:
    """`values` has the inputs by name, in float64 and their dims. `inputs` has them as cudnn.reference takes them."""

    @np.errstate(all="ignore")
    def __init__(self, graph, given=None, seed=0, mask=None):
        self.structure = structure = Structure(graph)
        given, self._masks = read_inputs(structure, given), read_masks(structure, mask)
        self._values = values = Sampler(structure, given, seed).fill()
        make_consistent(structure, values, given, self._masks)
        self.values = {x.handle.name: value for x, value in values.items()}
        self.inputs = {
            x.handle: (self.layout(x.handle).pack(value) if x.offsets else value).astype(x.format.dtype)
            for x, value in values.items()
        }

    def layout(self, key):
        return Layout(self.structure, self.structure.tensors[self.structure.find(key)], self._values)

    @np.errstate(all="ignore")
    def expectation(self, key):
        return Expectation(evaluate(self.structure, self._values, self._masks, True), self.layout(key).tensor)

    @np.errstate(all="ignore")
    def check(self, key, *candidates):
        """What verify would say of each candidate for one output."""
        layout = self.layout(key)
        expectation = self.expectation(key)
        return [expectation.check(np.asarray(x, np.float64), layout.present, "", None) for x in candidates]
