"""Causal graphs: every answer against brute force, and the speed beside dagitty and pgmpy.

    python benchmarks/graphs.py check --graphs 4000
    python benchmarks/graphs.py speed --rscript Rscript

A peer is timed where it is installed: pgmpy in this Python, dagitty in the given R.
"""

import json
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from math import isnan, nan
from pathlib import Path
from time import process_time

import numpy as np
from peers import r_packages
from timing import begin, row, run, seeded_parser, table

import trialfuse as tf

HERE = Path(__file__).parent
NODES, EDGES, QUESTIONS = 1000, 2000, 10
Question = tuple[str, str, list[str]]  # a cause, one of its effects, and nodes to condition on
Task = Callable[[str, str, list[str]], object]

# The first argument holds the graph and the questions; each line printed is one task's mean.
DAGITTY = """
library(dagitty)
input <- jsonlite::read_json(commandArgs(TRUE)[1])
g <- dagitty(input$graph)
tasks <- list(
  separation = function(x, y, z) dseparated(g, x, y, unlist(z)),
  boundary = function(x, y, z) markovBlanket(g, y),
  adjustment = function(x, y, z) adjustmentSets(g, x, y, max.results = 1))
cat(format(packageVersion("dagitty")), "\\n")
for (case in input$cases) {
  task <- tasks[[case$task]]
  if (is.null(task)) { cat("nan\\n"); next }
  used <- system.time(for (question in case$questions) do.call(task, question))
  cat(1e6 * sum(used[1:2]) / length(case$questions), "\\n")
}
"""


def check(seed: int, graphs: int) -> None:
    sys.path.insert(0, str(HERE.parent / "tests"))
    from reference import graph_checks

    counts = graph_checks.run(range(seed, seed + graphs))
    table(f"{graphs:,} random graphs, no disagreement", ["Answer", "Times confirmed"])
    for label, count in sorted(counts.items()):
        row(label, f"{count:,}")


def sparse_problem(seed: int) -> tuple[tf.Graph, dict[str, tuple[str, list[Question]]]]:
    """A DAG, as the peers' Markov blankets ignore districts; and each case's task and questions."""
    rng = np.random.default_rng(seed)
    nodes = [f"V{number}" for number in range(NODES)]
    ends = (sorted(rng.choice(NODES, 2, replace=False)) for _ in range(EDGES))
    graph = tf.Graph(nodes, [(nodes[a], nodes[b]) for a, b in ends])
    connected, separated = [], []
    while len(connected) < QUESTIONS:
        effect = nodes[rng.integers(NODES // 2, NODES)]
        parents = list(graph.parents(effect))
        if causes := sorted(graph.ancestors(parents) - set(parents)):
            cause = causes[rng.integers(len(causes))]
            given = sorted(set(rng.choice(nodes, 5).tolist()) - {cause, effect})
            if not graph.separated(cause, effect, given):
                connected.append((cause, effect, given))
                separated.append((cause, effect, parents))
    return graph, {
        "Separation, connected pair": ("separation", connected),
        "Separation, separated pair": ("separation", separated),
        "Markov boundary": ("boundary", connected),
        "Interventional boundary": ("interventional", connected),
        "One minimal adjustment set": ("adjustment", connected),
    }


def our_tasks(graph: tf.Graph) -> dict[str, Task]:
    return {
        "separation": lambda x, y, z: graph.separated(x, y, z),
        "boundary": lambda x, y, z: graph.markov_boundary(y),
        "interventional": lambda x, y, z: graph.interventional_boundary(y, x),
        "adjustment": lambda x, y, z: next(graph.minimal_adjustment_sets(x, y)),
    }


def pgmpy_tasks(graph: tf.Graph) -> dict[str, Task]:
    if not find_spec("pgmpy"):
        print("pgmpy was not found, so it was not timed.")
        return {}
    from pgmpy.base import DAG
    from pgmpy.inference import CausalInference

    print(f"pgmpy {version('pgmpy')}")
    dag = DAG(graph.directed)
    dag.add_nodes_from(graph.nodes)
    inference = CausalInference(dag)
    return {
        "separation": lambda x, y, z: dag.is_dconnected(x, y, z),
        "boundary": lambda x, y, z: dag.get_markov_blanket(y),
        "interventional": lambda x, y, z: dag.do([x]).get_markov_blanket(y),
        "adjustment": lambda x, y, z: inference.get_minimal_adjustment_set(x, y),
    }


def dagitty_microseconds(
    rscript: str, graph: tf.Graph, cases: Sequence[tuple[str, list[Question]]]
) -> list[float]:
    if "dagitty" not in r_packages(rscript):
        print("The R package dagitty was not found, so it was not timed.")
        return [nan] * len(cases)
    listed = [{"task": task, "questions": questions} for task, questions in cases]
    with tempfile.TemporaryDirectory() as folder:
        script, problem = Path(folder, "time.R"), Path(folder, "problem.json")
        script.write_text(DAGITTY)
        problem.write_text(json.dumps({"graph": graph.to_dagitty(), "cases": listed}))
        release, *times = run(rscript, script, problem).split()
    print(f"dagitty {release}")
    return list(map(float, times))


def microseconds(task: Task, questions: Sequence[Question]) -> float:
    """CPU time of one question: the best of three runs, each of at least 0.2 seconds."""
    timer = timeit.Timer(lambda: [task(*question) for question in questions], timer=process_time)
    count, _ = timer.autorange()
    return 1e6 * min(timer.repeat(3, count)) / count / len(questions)


def speed(seed: int, rscript: str) -> None:
    graph, cases = sparse_problem(seed)
    ours, pgmpy = our_tasks(graph), pgmpy_tasks(graph)
    dagitty = dagitty_microseconds(rscript, graph, list(cases.values()))
    title = f"{NODES:,} nodes and {len(graph.directed):,} edges: microseconds a question"
    table(title, ["Question", "trialfuse", "pgmpy", "dagitty", "Times as fast"])
    for (label, (task, questions)), in_r in zip(cases.items(), dagitty, strict=True):
        own = microseconds(ours[task], questions)
        peers = [microseconds(pgmpy[task], questions) if pgmpy else nan, in_r]
        gains = [peer / own for peer in peers if not isnan(peer)]
        row(label, own, *("" if isnan(peer) else peer for peer in peers), min(gains, default=""))
    text = graph.to_dagitty()
    reading = microseconds(lambda *_: tf.Graph.parse(text), [("", "", [])])
    print(f"\nEach dagitty call reads the graph's text anew; trialfuse takes {reading:,.0f} once.")


if __name__ == "__main__":
    parser = seeded_parser(__doc__)
    parser.add_argument("what", choices=["check", "speed"])
    parser.add_argument("--graphs", type=int, default=4000)
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    begin(arguments.seed)
    if arguments.what == "check":
        check(arguments.seed, arguments.graphs)
    else:
        speed(arguments.seed, arguments.rscript)
