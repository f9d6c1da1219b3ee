"""Runs generated graphs in several processes, so that a crash or a hang costs one graph."""

import collections
import concurrent.futures
import json
import multiprocessing
import queue
import random
import signal

import cudnn

from ..planning import plan
from . import aliases, generate

SECONDS = 30  # For one graph.


def _chosen_plans(graph, rng, others):
    """The first plan and, with the chance `others`, one more: of another engine, if there is one."""
    names = [graph.get_plan_name_at_index(i) for i in range(graph.get_execution_plan_count())]
    first = graph.get_plan_name()
    rest = [x for x in names if x.partition("_")[0] != first.partition("_")[0]] or [x for x in names if x != first]
    chosen = [names.index(first)]
    if rest and rng.random() < others:
        index = names.index(rng.choice(rest))
        try:
            graph.build_plan_at_index(index)
            chosen.append(index)
        except cudnn.cudnnGraphNotSupportedError:
            pass
    return chosen


def judge(graph, given, seed=0, others=0.3, in_place=None):
    """The verdict, which is "right", "wrong" or "refused", and what there is to say about it."""
    try:
        plan(cudnn, graph)
    except (cudnn.cudnnGraphNotSupportedError, RuntimeError) as error:
        return {"verdict": "refused", "text": str(error)[:300]}
    chosen = _chosen_plans(graph, random.Random(seed), others)
    result = cudnn.verify(graph, given, plans=chosen, seed=seed, in_place=in_place)
    plans = list(dict.fromkeys(check.plan for check in result.checks))
    return {"verdict": "right", "plans": plans} if result else {"verdict": "wrong", "plans": plans, "text": str(result)}


def run_seed(seed, kind=None, others=0.3):
    kind, graph, given = generate(seed, kind=kind)
    return {"kind": kind} | judge(graph, given, seed, others, aliases(seed, kind, graph))


def _serve(pipe, work):
    while (task := pipe.recv()) is not None:
        signal.alarm(SECONDS)
        try:
            record = work(task)
        except Exception as error:
            return pipe.send({"verdict": "failed", "text": repr(error)[:500]})  # The GPU's context may be lost.
        pipe.send(record)
        signal.alarm(0)
    return None


def run(tasks, work, processes, log=None, proceed=lambda: True):
    """A record for each task that was begun while `proceed()` held. `log` gets them as lines of JSON."""
    context, waiting, records = multiprocessing.get_context("forkserver"), queue.SimpleQueue(), []
    context.set_forkserver_preload([__name__])
    for task in (*tasks, *[None] * processes):
        waiting.put(task)

    def lane():
        worker = None
        while (task := waiting.get()) is not None and proceed():
            if worker is None:
                pipe, far = context.Pipe()
                worker = context.Process(target=_serve, args=(far, work))
                worker.start()
                far.close()
            pipe.send(task)
            try:
                record = pipe.recv()
            except EOFError:
                worker.join()
                record = {"verdict": "failed", "text": f"it hung or crashed: exit code {worker.exitcode}"}
            worker = None if record["verdict"] == "failed" else worker
            records.append(record | {"task": task})
            if log:
                log.write(json.dumps(record | {"task": task}) + "\n")
        if worker:
            pipe.send(None)
            worker.join()

    with concurrent.futures.ThreadPoolExecutor(processes) as pool:
        for done in [pool.submit(lane) for _ in range(processes)]:
            done.result()
    return records


def tally(records):
    return dict(sorted(collections.Counter(f"{x.get('kind', '')} {x['verdict']}".strip() for x in records).items()))
