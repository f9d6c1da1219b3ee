"""Prints, as JSON, the first plan that the importable `cudnn` gets for each attention feature.

Usage: python -m support.first_plans [FEATURE...]. The named features are also compiled, for their workspace size.
"""

import json
import sys

import cudnn

from .attention_features import FEATURES
from .planning import PROFILES, plan_attention


def first_plans(compiled):
    plans = {}
    for profile in PROFILES:
        for name, case in FEATURES.items():
            for backward in (False, True)[: 1 + case.training]:
                build = profile == "h100" and name in compiled
                try:
                    graph = plan_attention(cudnn, case, profile, backward, build).graph
                    plan = [graph.get_plan_name_at_index(0), graph.get_workspace_size() if build else None]
                except (cudnn.cudnnGraphNotSupportedError, ValueError, RuntimeError):
                    plan = None
                plans[f"{profile} {name} {'backward' if backward else 'forward'}"] = plan
    return plans


if __name__ == "__main__":
    print(json.dumps({"version": cudnn.backend_version(), "file": cudnn.__file__, "plans": first_plans(sys.argv[1:])}))
