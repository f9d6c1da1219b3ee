"""Prints, as JSON, the first plan that the importable `cudnn` gets for each attention feature.

Usage: python -m support.first_plans [--shun-engine-9] [FEATURE...]
The named features are also compiled, for their workspace size.
"""

import json
import sys

import cudnn

from .attention_features import FEATURES
from .planning import PROFILES, plan_attention


def first_plans(compiled, shuns_engine_9=False):
    plans = {}
    for profile in PROFILES:
        for name, case in FEATURES.items():
            for backward in (False, True)[: 1 + case.training]:
                build = profile == "h100" and name in compiled
                try:
                    graph = plan_attention(cudnn, case, profile, backward, build).graph
                    first = 0
                    if shuns_engine_9 and profile == "h100" and case.padding and not (backward or case.fp8):
                        names = map(graph.get_plan_name_at_index, range(graph.get_execution_plan_count()))
                        first = next((i for i, each in enumerate(names) if not each.startswith("eng9_")), 0)
                    if build and first:
                        graph.build_plan_at_index(first)
                    plan = [graph.get_plan_name_at_index(first), graph.get_workspace_size() if build else None]
                except (cudnn.cudnnGraphNotSupportedError, ValueError, RuntimeError):
                    plan = None
                plans[f"{profile} {name} {'backward' if backward else 'forward'}"] = plan
    return plans


if __name__ == "__main__":
    plans = first_plans(sys.argv[1:], "--shun-engine-9" in sys.argv)
    print(json.dumps({"version": cudnn.backend_version(), "file": cudnn.__file__, "plans": plans}))
