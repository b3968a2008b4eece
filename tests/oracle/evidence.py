"""The evidence of a graph, by listing every path."""

from collections import Counter, defaultdict

import numpy as np


class Oracle:
    def __init__(self, triples, length):
        self.edges = defaultdict(set)
        for h, r, t in triples:
            self.edges[h].add((2 * r, t))
            self.edges[t].add((2 * r + 1, h))
        self.length, self.counts = length, defaultdict(lambda: np.zeros((3, 2)))
        kinds = {kind for own in self.edges.values() for kind, _ in own}
        for entity in list(self.edges):
            for body, end, chance in self.paths(entity):
                for kind in kinds:
                    own = self.answers(entity, kind)
                    self.counts[body, kind] += np.outer([end in own and body != (kind,), 1, bool(own)], [1, chance])

    def answers(self, entity, kind):
        return {other for own, other in self.edges[entity] if own == kind}

    def paths(self, *visited, body=(), chance=1.0):
        for kind, other in self.edges[visited[-1]]:
            if other not in visited:
                # Sizes are rounded to quarters of a doubling.
                share = chance * 2 ** (-round(4 * np.log2(len(self.answers(visited[-1], kind)))) / 4)
                yield (*body, kind), other, share
                if len(visited) < self.length:
                    yield from self.paths(*visited, other, body=(*body, kind), chance=share)

    def confidences(self, body, kind):
        right, every, answered = self.counts[body, kind]
        if right[0] < 2:
            return np.zeros(6)
        mirror = self.counts[tuple(x ^ 1 for x in reversed(body)), kind ^ 1]
        pairs = (right, every), (right, answered), (mirror[0], mirror[2])
        return np.array([a[i] / (b[i] + doubt) for i, doubt in enumerate((5, 0.5)) for a, b in pairs])

    def path_features(self, entity, kind, candidate):
        found = [(len(x), p, self.confidences(x, kind)) for x, end, p in self.paths(entity) if end == candidate]
        best = np.max([np.zeros(6), *(c for _, _, c in found)], axis=0)
        summed = np.sum([np.zeros(6), *(c * p**0.5 for _, p, c in found)], axis=0)
        by_length = [[(p, c[1]) for n, p, c in found if n == length] for length in range(1, 6)]
        paths = [
            *best,
            *summed,
            *(max([0, *(c for _, c in own)]) for own in by_length),
            *(sum(c * p**0.5 for p, c in own) for own in by_length),
            sorted([0, 0, *(c[1] for _, _, c in found)])[-2],
        ]
        return paths, [*(sum(p for p, _ in own) for own in by_length), max([0, *(1 / x[0] for x in found)]), len(found)]

    def shared_features(self, entity, group):
        sharers = [self.answers(other, kind ^ 1) for kind, other in self.edges[entity]]
        both = np.array([len(x & group) for x in sharers], float)
        shares, size = both / [len(x) + 2 for x in sharers], len(group) + 1
        best = [*sorted(shares, reverse=True), 0][:2]
        overlaps = (shares * both).max() / size, (shares * both).sum() / size, both.max() / size
        return [*best, shares.sum(), shares.mean(), *overlaps, (both > 0).mean()]

    def regression(self, entity, edge, penalty=50):
        """Fit one column of the table of edges to all the others."""
        entities, edges = sorted(self.edges), sorted(set().union(*self.edges.values()) - {edge})
        x = np.array([[own in self.edges[row] for own in edges] for row in entities], float)
        y = np.array([edge in self.edges[row] for row in entities], float)
        return x[entities.index(entity)] @ np.linalg.solve(x.T @ x + penalty * np.eye(len(edges)), x.T @ y)

    def fits(self, candidate, kind):
        has = {entity: {own for own, _ in edges} for entity, edges in self.edges.items()}
        owners = Counter(own for kinds in has.values() for own in kinds)
        fits = [sum({own, kind ^ 1} <= kinds for kinds in has.values()) / (owners[own] + 1) for own in has[candidate]]
        return min(fits), max(fits), np.mean(fits)


def likeness(vectors, entity, group):
    cosines = [float(vectors[entity] @ vectors[other]) for other in group]
    return [*sorted([0, 0, *cosines], reverse=True)[:2], np.mean(cosines or [0])]
