"""Checks a cluster through the stock client: graphs.py ADDRESS|notebook:IMAGE CHECK..."""

from __future__ import annotations

import random
import sys
import time
from pathlib import Path

import graphscope
import networkx
import numpy
import pandas

EXPECTED = networkx.gnm_random_graph(300, 400, seed=1)
for number, (_, _, edge) in enumerate(EXPECTED.edges(data=True)):
    edge["weight"] = random.Random(number).randint(1, 9)


def load(session: graphscope.Session, directed: bool = False) -> graphscope.Graph:
    vertices = pandas.DataFrame({"id": list(EXPECTED), "feature": [float(vertex) for vertex in EXPECTED]})
    edges = pandas.DataFrame(list(EXPECTED.edges(data="weight")), columns=["src", "dst", "weight"])
    return session.g(oid_type="int64", directed=directed).add_vertices(vertices, "v").add_edges(edges, "e")


def by_vertex(context: graphscope.framework.context.Context) -> dict[int, float]:
    frame = context.to_dataframe({"id": "v.id", "result": "r"})
    assert len(frame) == len(EXPECTED)
    return dict(zip(frame["id"], frame["result"], strict=True))


def analytical(session: graphscope.Session) -> None:
    graph = load(session).project(vertices={"v": []}, edges={"e": ["weight"]})
    source = max(EXPECTED, key=EXPECTED.degree)
    reached = {vertex: far for vertex, far in by_vertex(graphscope.sssp(graph, src=source)).items() if far < 1e18}
    assert reached == networkx.single_source_dijkstra_path_length(EXPECTED, source)
    labels = by_vertex(graphscope.wcc(graph))
    components = {frozenset(vertex for vertex in labels if labels[vertex] == label) for label in labels.values()}
    assert components == set(map(frozenset, networkx.connected_components(EXPECTED)))


def interactive(session: graphscope.Session) -> None:
    engine = session.interactive(load(session), with_cypher=True)
    walks = sum(degree**2 for _, degree in EXPECTED.degree)
    for query, count in [("g.V()", 300), ("g.V().out()", 800), ("g.V().out().out()", walks)]:
        assert engine.execute(f"{query}.count()").all().result() == [count], query
    assert engine.execute("MATCH (n) RETURN count(n) AS n", lang="cypher").records[0]["n"] == 300


def learning(session: graphscope.Session) -> None:
    engine = session.graphlearn(load(session, directed=True), nodes=[("v", ["feature"])], edges=[("v", "e", "v")])
    seeds = numpy.array(sorted({source for source, _ in EXPECTED.edges})[:20])
    sample = engine.neighbor_sampler(["e"], expand_factor=[3], strategy="random").get(seeds).layer_nodes(1)
    assert all(EXPECTED.has_edge(seed, vertex) for seed, row in zip(seeds, sample.ids, strict=True) for vertex in row)
    assert (sample.float_attrs[:, :, 0] == sample.ids).all()


def compiled(session: graphscope.Session) -> None:
    graph = load(session, directed=True).project(vertices={"v": []}, edges={"e": []})
    ranks = by_vertex(graphscope.pagerank(graph, delta=0.85, max_round=50))
    directed = networkx.DiGraph(list(EXPECTED.edges))
    directed.add_nodes_from(EXPECTED)
    # NetworkX's default needs SciPy, which the image lacks.
    expected = networkx.pagerank_numpy(directed, weight=None)
    assert all(abs(ranks[vertex] - rank) < 1e-4 for vertex, rank in expected.items())


def pause(_: graphscope.Session) -> None:
    Path("/tmp/paused").touch()
    while Path("/tmp/paused").exists():
        time.sleep(0.1)


def notebook_session() -> graphscope.Session:
    import oarlock

    wrong: list[dict[str, object]] = [{"k8s_vineyard_deployment": "shared"}, {"k8s_engine_pod_node_selector": "a=b"}]
    for arguments in wrong:
        try:
            oarlock.session(**arguments)  # type: ignore[arg-type]
        except TypeError as error:
            assert all(name in str(error) for name in arguments), error
        else:
            raise AssertionError(f"{arguments} passed")
    return oarlock.session(
        name="g",
        num_workers=2,
        enabled_engines="gae",
        vineyard_shared_mem="256Mi",
        k8s_coordinator_pod_node_selector={"graphscope": "1"},
        k8s_engine_pod_node_selector={"graphscope": "1"},
        spec={"image": sys.argv[1].removeprefix("notebook:")},
    )


if __name__ == "__main__":
    is_notebook = sys.argv[1].startswith("notebook:")
    with notebook_session() if is_notebook else graphscope.session(addr=sys.argv[1], timeout_seconds=60) as opened:
        for check in sys.argv[2:]:
            globals()[check](opened)
            print(check, "passed")
