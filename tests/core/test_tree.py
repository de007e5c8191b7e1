import torch
from hypothesis import given
from hypothesis import strategies as st

from memrig.engine import tree as tree_module
from memrig.engine.stream import Request, Stream
from memrig.engine.tree import Tree

CPU = torch.device("cpu")
tokens = st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple)
batches = st.lists(st.tuples(tokens, st.just(()) | tokens), min_size=1, max_size=8).map(
    lambda pairs: [Request(index, "", *pair) for index, pair in enumerate(pairs)]
)


@given(batches)
def test_each_token_sees_exactly_its_own_past(rows):
    block, tree_module.BLOCK = tree_module.BLOCK, 3
    try:
        tree = Tree(rows, CPU)
        seen = [keys[line].tolist() for keys, mask in tree.blocks for line in mask]
    finally:
        tree_module.BLOCK = block
    packed = tree.from_rows(Stream(rows, None, CPU).tokens)[0]
    for row, nodes in zip(rows, tree.nodes, strict=True):
        for position, node in enumerate(nodes[-len(row.tokens) :].tolist()):
            assert tuple(packed[seen[node]].tolist()) == row.tokens[: position + 1]
            assert tree.positions[node] == position


@given(batches)
def test_each_distinct_prefix_is_one_node(rows):
    prefixes = [
        {
            (row.tokens[:end], max(end - len(row.prompt), -1))
            for end in range(1, len(row.tokens) + 1)
        }
        for row in rows
    ]
    tree = Tree(rows, CPU)
    assert len(tree.owners) == len(set.union(*prefixes))
    assert tree.trunk == len(set.intersection(*prefixes))


def test_rows_with_different_known_addresses_share_nothing():
    rows = [Request(index, "", (1, 2, 3), known=(id,)) for index, id in enumerate("aab")]
    assert len(Tree(rows, CPU, by_known=True).owners) == 6
