"""Prints, as JSON, the first plan that the importable `cudnn` gets for each attention feature.

Usage: python -m support.first_plans [FEATURE...]
The named features are also compiled, for their workspace size.
"""

import json
import sys

import cudnn

from .attention_case import AttentionGraph
from .attention_features import FEATURES
from .planning import PROFILES, new_graph, plan


def first_plans(compiled, waived=()):
    plans = {}
    for profile in PROFILES:
        for name, case in FEATURES.items():
            for backward in (False, True)[: 1 + case.training]:
                build = profile == "h100" and name in compiled
                try:
                    graph = new_graph(cudnn, profile)
                    if waived:
                        graph.waive_cures(waived)
                    plan(cudnn, AttentionGraph(cudnn, graph, case, backward).graph, build)
                    first = [graph.get_plan_name_at_index(0), graph.get_workspace_size() if build else None]
                except (cudnn.cudnnGraphNotSupportedError, ValueError, RuntimeError):
                    first = None
                plans[f"{profile} {name} {'backward' if backward else 'forward'}"] = first
    return plans


if __name__ == "__main__":
    plans = first_plans(sys.argv[1:])
    print(json.dumps({"version": cudnn.backend_version(), "file": cudnn.__file__, "plans": plans}))
