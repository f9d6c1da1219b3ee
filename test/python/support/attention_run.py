"""Runs an attention case on the GPU and compares it with the reference."""

import ml_dtypes
import numpy as np

import cudnn

from . import gpu
from .attention_case import SOFTCAP
from .attention_reference import attention, visible
from .planning import plan_attention


def _lengths(case, rng):
    """One sequence is full; in larger batches one is empty, or has a single token, on either side."""
    lengths = {side: np.full(case.b, full) for side, full in (("q", case.sq), ("kv", case.skv))}
    if not case.padding:
        return lengths
    for side, full in (("q", case.sq), ("kv", case.skv)):
        lengths[side] = rng.integers(1, full + 1, case.b)
        lengths[side][rng.integers(case.b)] = full
        if case.b > 2:
            lengths[side][rng.integers(case.b)] = rng.integers(2)
    return lengths


class AttentionRun:
    """`values` holds every tensor by name, in float64 and logical dims, as the real numbers that it stands for."""

    def __init__(self, case, **given):
        self.case = case
        self.rng = rng = np.random.default_rng(case.seed)
        self.lengths = _lengths(case, rng)
        self.scales = {}
        shapes = {"q": (case.hq, case.sq, case.d), "k": (case.hk, case.skv, case.d), "v": (case.hv, case.skv, case.dv)}
        shapes["do"] = (case.hq, case.sq, case.dv)
        self.values = {name: rng.standard_normal((case.b, *shape)) for name, shape in shapes.items()}
        if case.bias:
            self.values["bias"] = rng.standard_normal(case.bias_dims)
        if case.dropout == "mask":
            self.values["keep"] = (rng.random(case.scores) >= case.dropout_probability).astype(np.float64)
        for name, value in (self.values | given).items():
            if case.fp8 and name in shapes:
                self._choose_scale(name, value)
            self.values[name] = self._round(name, value)
        if case.sink:
            self.values["sink"] = rng.standard_normal((1, case.hq, 1, 1)).astype(np.float32).astype(np.float64)
        if case.fp8:
            self._calibrate()

    def _choose_scale(self, name, value):
        room = float(ml_dtypes.finfo(gpu.DTYPES[self.case.dtype]).max) / 4
        self.scales[name] = 2.0 ** np.floor(np.log2(room / max(np.abs(value).max(), 1e-6)))

    def _calibrate(self):
        guess = self._reference()
        self._choose_scale("p", np.ones(1) / (1 - self.case.dropout_probability))
        self._choose_scale("o", guess["o"])
        # Over a single key the true dQ and dK are 0, and only the rounding of O makes them anything else.
        guess = self._reference(rounded=lambda name, value: self._round(name, value) if name == "o" else value)
        for name in {"dp", "dq", "dk", "dv"} & set(guess):
            self._choose_scale(name, guess[name])

    def _round(self, name, value):
        if name == "bias" and self.case.bias_type:
            return value.astype(gpu.DTYPES[self.case.bias_type]).astype(np.float64)
        if self.case.fp8 and name not in self.scales:
            return value.astype(ml_dtypes.bfloat16).astype(np.float64)
        scale = self.scales.get(name, 1)
        return (value * scale).astype(gpu.DTYPES[self.case.dtype]).astype(np.float64) / scale

    def _reference(self, **options):
        return attention(self.case, self.values, self.lengths["q"], self.lengths["kv"], **options)

    def _starts(self, side):
        return np.concatenate([[0], np.cumsum(self.lengths[side])])

    def _views(self, spec, flat):
        """The part of `flat` that each batch entry occupies."""
        steps = [stride * flat.itemsize for stride in spec.stride[1:]]
        for i in range(spec.dim[0]):
            start = self._starts(spec.side)[i] * spec.stride[2] if spec.offsets else i * spec.stride[0]
            length = self.lengths[spec.side][i] if spec.offsets else spec.dim[2]
            bits = flat[start:].view(f"u{flat.itemsize}")
            yield i, np.lib.stride_tricks.as_strided(bits, (spec.dim[1], length, spec.dim[3]), steps).view(flat.dtype)

    def _elements(self, spec):
        if spec.offsets:
            return max(int(self._starts(spec.side)[-1]), 1) * spec.stride[2]
        return 1 + sum((n - 1) * stride for n, stride in zip(spec.dim, spec.stride))

    def _pack(self, spec, value):
        flat = np.zeros(self._elements(spec), gpu.DTYPES[spec.dtype])
        for i, view in self._views(spec, flat):
            view[...] = np.reshape(value, spec.dim)[i, :, : view.shape[1]].astype(flat.dtype)
        return flat

    def unpack(self, spec, flat):
        value = np.zeros(spec.dim)
        for i, view in self._views(spec, flat):
            value[i, :, : view.shape[1]] = view.astype(np.float64)
        return value

    def _page(self, name, specs, stored):
        """Cuts K or V into pages and shuffles them."""
        blocks, heads, size, width = specs[name].dim
        padded = np.zeros((self.case.b, heads, blocks // self.case.b * size, width))
        padded[:, :, : self.case.skv] = stored[name]
        stored[f"{name}_table"] = table = self.rng.permutation(blocks)
        stored[name] = np.empty(specs[name].dim)
        stored[name][table] = (
            padded.reshape(self.case.b, heads, -1, size, width).swapaxes(1, 2).reshape(specs[name].dim)
        )

    def _stored(self, specs):
        """What each input holds in memory."""
        case, rate = self.case, 1 - self.case.dropout_probability
        stored = {name: value * self.scales.get(name, 1) for name, value in self.values.items()}
        stored |= {"scale": case.scale_value, "cap": SOFTCAP, "seed": 1234 + case.seed, "offset": 56}
        stored |= {"keep_scale": 1 / rate, "keep_rate": rate}
        for name, scale in self.scales.items():
            name = "s" if name == "p" else name
            stored |= {f"scale_{name}": scale, f"descale_{name}": 1 / scale}
        for side, lengths in self.lengths.items():
            stored |= {f"seq_len_{side}": lengths, f"cu_seq_len_{side}": self._starts(side)}
        for spec in specs.values():
            if spec.offsets:
                stored[spec.offsets] = self._starts(spec.side) * spec.stride[2] // spec.multiplier
        for name in "kv" if case.page else "":
            self._page(name, specs, stored)
        return stored

    def packed(self, specs):
        """The memory of each input that has a value, by uid."""
        stored = self._stored(specs)
        return {spec.uid: self._pack(spec, stored[name]) for name, spec in specs.items() if name in stored}

    def launch(self, described, execute=None):
        """Returns the outputs by name."""
        specs, stored = described.specs, self._stored(described.specs)
        buffers, host = {}, {}
        for name, spec in specs.items():
            if spec.on_host:
                host[spec.uid] = self._pack(spec, stored[name])
            elif spec.is_output and not name.startswith("amax"):
                buffers[name] = gpu.Buffer(self._elements(spec) * np.dtype(gpu.DTYPES[spec.dtype]).itemsize, name)
            else:
                buffers[name] = gpu.Buffer.of(self._pack(spec, stored.get(name, 0)), name)
        workspace = gpu.Buffer(described.graph.get_workspace_size())
        execute = execute or described.graph.execute
        execute(host | {specs[name].uid: b.address for name, b in buffers.items()}, workspace.address)
        workspace.read()
        return {
            name: self.unpack(spec, buffers[name].read(gpu.DTYPES[spec.dtype])) / self.scales.get(name, 1)
            for name, spec in specs.items()
            if spec.is_output
        }

    def forward(self):
        got = self.launch(plan_attention(cudnn, self.case, None))
        self.values |= {name: got[name] for name in ("o", "stats", "keep") if name in got}
        # cuDNN leaves the padded rows of its outputs undefined, and a program would not fill them with NaN.
        inside = self._inside("q")
        self.values |= {name: np.where(inside, got[name], 0) for name in ("o", "stats") if name in got}
        return got

    def _inside(self, side):
        full = getattr(self.case, f"s{side}")
        return (np.arange(full) < self.lengths[side][:, None])[:, None, :, None]

    def errors(self):
        """For each result: its largest error, and what is allowed: twice that of an unfused computation in its type."""
        case = self.case
        got = self.forward()
        if case.training:
            got |= self.launch(plan_attention(cudnn, case, None, backward=True))
        exact, unfused = self._reference(), self._reference(rounded=self._round)
        sees = visible(case, self.lengths["q"], self.lengths["kv"])
        if "keep" in got:
            kept = got.pop("keep")[np.broadcast_to(sees, case.scores)]
            assert set(np.unique(kept)) <= {0, 1}
            assert abs(kept.mean() - 1 + case.dropout_probability) < 0.01 + 3 / np.sqrt(kept.size)
            self.values["keep"] = np.where(sees, self.values["keep"], 0)
            exact, unfused = self._reference(), self._reference(rounded=self._round)

        report = {}
        for name, value in got.items():
            if name.startswith("amax"):
                continue
            counts = {"dk": self._inside("kv"), "dv": self._inside("kv"), "dbias": True, "dsink": True}.get(
                name, self._inside("q")
            )
            if name in ("stats", "max", "sum_exp"):  # Undefined for a row that sees nothing.
                counts = counts & np.isfinite(exact["max"])
            counts = np.broadcast_to(counts, value.shape)
            want = exact[name][counts]
            baseline = np.abs(unfused[name][counts] - want).max(initial=0)
            # One rounding of the result itself, or of the terms of a long sum, can fall either way.
            unit = float(ml_dtypes.finfo(gpu.DTYPES[case.dtype]).eps) * np.abs(want).max(initial=0)
            report[name] = (np.abs(value[counts] - want).max(initial=0), 2 * baseline + unit / 2 + 1e-5)
        for name in {"amax_o", "amax_dq", "amax_dk", "amax_dv"} & set(got):
            want = np.abs(np.where(self._inside("kv" if name[-1] in "kv" else "q"), exact[name[5:]], 0)).max()
            report[name] = (abs(got[name].item() - want), report[name[5:]][1])
        return report

    def check(self):
        wrong = {name: pair for name, pair in self.errors().items() if not pair[0] <= pair[1]}
        assert not wrong, f"{self.case}, lengths {self.lengths}: (error, allowed) = {wrong}"
