"""attn_implementation="cudnn" against "eager" in the models of Transformers: a few, or with THOROUGH all."""

import os

import huggingface_hub
import pytest

import cudnn.torch  # noqa: F401
from support import small_models

# One or two of each way in which a model can differ from Llama
CHOSEN = (
    "align.AlignTextModel", "clap.ClapTextModel", "splinter.SplinterModel",  # Layers that have no is_causal
    "bigbird_pegasus.BigBirdPegasusModel", "nllb_moe.NllbMoeModel",  # A wrong is_causal, and no "sdpa"
    "phi4_multimodal.Phi4MultimodalVisionModel", "gemma.GemmaModel", "umt5.UMT5Model",  # And with "sdpa"
    "mllama.MllamaTextModel",  # Cross attention that has no is_causal
    "doge.DogeModel", "bloom.BloomModel",  # They read the mask themselves.
    "deepseek_v32.DeepseekV32Model", "minimax_m3_vl.MiniMaxM3VLTextModel",  # Sparse attention
    "bert.BertModel",  # As a decoder it pools a padding token that has no key.
)  # fmt: skip


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def compare(kind):
    labels = []
    for label, found, expected in small_models.comparisons(kind):
        assert [x.shape for x in found] == [x.shape for x in expected], label
        for x, wanted in zip(found, expected):
            allowed = 1e-4 * wanted.nan_to_num(0, 0, 0).abs().max() if wanted.numel() else 0
            assert ((x == wanted) | ((x - wanted).abs() <= allowed)).all(), label
        labels.append(label)
    assert labels


@pytest.mark.parametrize("name", CHOSEN)
def test_chosen_models(name):
    family, _, model = name.partition(".")
    (kind,) = (x for x in small_models.classes(family) if x.__name__ == model)
    compare(kind)


if os.environ.get("CUDNN_FRONTEND_TEST_THOROUGH"):

    @pytest.mark.parametrize("family", small_models.families())
    def test_every_model(family):
        kinds, reasons = small_models.classes(family), []
        for kind in kinds:
            try:
                compare(kind)
            except small_models.CannotBuild as reason:
                reasons.append(str(reason))
            except KeyError as error:  # Transformers refuses: the model picks its layers from a table of its own.
                if error.args != ("cudnn",):
                    raise
                reasons.append(f"{kind.__name__} takes no registered implementation")
        if len(reasons) == len(kinds):
            pytest.skip("; ".join(reasons) or "it needs another package")
