"""A run that answers questions by label."""

import logging
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pykeen_mixed.errors import InputError
from pykeen_mixed.graph.readers.columns import Columns
from pykeen_mixed.graph.readers.reading import read_rows
from pykeen_mixed.models.components import Component, distances
from pykeen_mixed.models.declarations import declared
from pykeen_mixed.prediction.answers import Answers
from pykeen_mixed.prediction.assessment import Evaluation, assess, triples_to_rank
from pykeen_mixed.prediction.calibration import fit, fit_to_negatives, usable_negatives
from pykeen_mixed.prediction.export import export
from pykeen_mixed.prediction.labels import Labels, Vocabulary, as_list
from pykeen_mixed.prediction.missing import most_likely
from pykeen_mixed.ranking.facts import Facts
from pykeen_mixed.ranking.ranker import Ranker
from pykeen_mixed.runs.run import Run
from pykeen_mixed.wording import count

logger = logging.getLogger(__name__)


def _positive(top: int) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a positive integer, not {top!r}")
    return top


class Predictor(Run):
    """A trained model with its graph. :func:`load` makes one from a folder, and ``Predictor.of`` from a result.

    It prepares the entities once, so it does not follow later changes to the model. Where a method takes them:

    - ``candidates`` are the only answers allowed: labels, or a file with one on each line;
    - ``shares`` adds a column for each summand of the score;
    - ``probability`` adds the calibrated probability, whose meaning :attr:`assumption` gives;
    - ``include_known`` keeps the triples of the graph, and adds the column ``split``.
    """

    @cached_property
    def ranker(self) -> Ranker:
        """Scores by id."""
        return Ranker(self.model, keeps=True)

    @cached_property
    def facts(self) -> Facts:
        """The triples of the graph."""
        return Facts(self.graph, self.model.device)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The ids of labels."""
        return Vocabulary(self.graph)

    def calibrate(self, negatives: Any = None, *, columns: Columns = None, encoding: str = "utf-8") -> dict[str, Any]:
        """Fit the weights that compare triples across queries, unless the run has them, and return them.

        :param negatives: triples known to be false. The probability is fitted to them and the validation triples.
        """
        false = None
        if negatives is not None:
            labels = read_rows(negatives, columns=columns, encoding=encoding)
            false = usable_negatives(self.facts, self.vocabulary.ids(labels))
            if skipped := len(labels) - len(false):
                logger.warning("Left out %s: repeats, known facts or unknown labels.", count(skipped, "negative"))
        if self.calibration is None:
            self.calibration = fit(self.ranker, self.facts)
        if false is not None:
            self.calibration = {**self.calibration, **fit_to_negatives(self.ranker, self.facts, false)}
        return self.calibration

    @property
    def assumption(self) -> str | None:
        """What the probability assumes, in a sentence; ``None`` if too little was held out to calibrate one."""
        return self.calibrate().get("assumes")

    def _answers(self, shares: bool, probability: bool, include_known: bool) -> Answers:
        return Answers(self.ranker, self.facts, self.vocabulary, self.calibrate, shares, probability, include_known)

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        candidates: Labels | None = None,
        include_known: bool = False,
        shares: bool = False,
        probability: bool = False,
    ) -> pd.DataFrame:
        """The best answers for the one part that is left out, best first.

        An entity gets the model's score. A relation gets log-odds, since each relation is another query.
        """
        labels = [head, relation, tail]
        if labels.count(None) != 1:
            raise InputError("give exactly two of head, relation and tail")
        column, names = labels.index(None), self.vocabulary.columns
        ids = [0 if label is None else kind.require(label) for kind, label in zip(names, labels, strict=True)]
        allowed = None if candidates is None else names[column].among(as_list(candidates))
        answers = self._answers(shares, probability, include_known)
        return answers.best(np.array([ids]), column, _positive(top), allowed).reset_index(drop=True)

    def iter_answers(
        self,
        queries: Any,
        *,
        top: int = 10,
        candidates: Labels | None = None,
        include_known: bool = False,
        shares: bool = False,
        probability: bool = False,
        columns: Columns = None,
        encoding: str = "utf-8",
    ) -> Iterator[pd.DataFrame]:
        """Answer a file, frame or list of queries, in each of which one cell is empty or ``?``, a part at a time.

        ``query`` counts them from 1. One that has no answer keeps a row, whose ``note`` says why.
        """
        labels = read_rows(queries, columns=columns, encoding=encoding, allow_missing=True)
        allowed = None if candidates is None else as_list(candidates, encoding)
        return self._answers(shares, probability, include_known).to_queries(labels, _positive(top), allowed)

    def answer(self, queries: Any, **options: Any) -> pd.DataFrame:
        """All of :meth:`iter_answers` in one frame."""
        return pd.concat(self.iter_answers(queries, **options), ignore_index=True)

    def iter_scores(
        self,
        triples: Any,
        *,
        shares: bool = False,
        probability: bool = False,
        columns: Columns = None,
        encoding: str = "utf-8",
    ) -> Iterator[pd.DataFrame]:
        """Score every row of a file, frame or list of triples in its order, a part at a time.

        A row with an unknown label has no score, and a ``note``. Only the probability compares different queries.
        """
        labels = read_rows(triples, columns=columns, encoding=encoding)
        return self._answers(shares, probability, True).to_triples(labels)

    def score(self, triples: Any, **options: Any) -> pd.DataFrame:
        """All of :meth:`iter_scores` in one frame."""
        return pd.concat(self.iter_scores(triples, **options), ignore_index=True)

    def missing(
        self,
        relation: str | None = None,
        *,
        top: int = 100,
        shares: bool = False,
        probability: bool = False,
        progress: bool = False,
    ) -> pd.DataFrame:
        """The most likely triples in no split, of the whole graph or of one relation. Their score is log-odds."""
        names, answers = self.vocabulary, self._answers(shares, probability, False)
        entities, relations = np.flatnonzero(names.entities.is_trained), np.flatnonzero(names.relations.is_trained)
        if relation is not None:
            relations = np.array([names.relations.require(relation)])
        ids = entities, relations, entities
        return answers.ranked(*most_likely(self.ranker, self.facts, self.calibrate(), ids, _positive(top), progress))

    @cached_property
    def _spaces(self) -> list[list[Component]]:
        if not (terms := declared(self.model).terms(used=True)):
            raise InputError(f"{type(self.model).__name__} has no entity vectors")
        return [term.components() for term in terms]

    def neighbours(self, entity: str, *, top: int = 10, candidates: Labels | None = None) -> pd.DataFrame:
        """The nearest other entities in the model's geometry, with the distance in each component."""
        names = self.vocabulary.entities
        own = names.require(entity)
        others = np.flatnonzero(names.is_trained) if candidates is None else names.among(as_list(candidates))
        others, found = others[others != own], distances(self._spaces, own)
        best = others[np.argsort(found["distance"][others], kind="stable")[: _positive(top)]]
        return pd.DataFrame({"entity": names.labels[best], **{name: x[best] for name, x in found.items()}})

    def evaluate(
        self,
        data: Any = None,
        *,
        split: str = "test",
        candidates: Labels | None = None,
        columns: Columns = None,
        encoding: str = "utf-8",
    ) -> Evaluation:
        """Rank a file or frame of triples, or a ``split`` of a folder, of a data set or, by default, of this run.

        Triples that the model trained on are left out. With ``candidates``, so is a query whose answer is not one.
        """
        allowed = None if candidates is None else as_list(candidates, encoding)
        labels = triples_to_rank(self.graph, data, split, columns=columns, encoding=encoding)
        return assess(self.ranker, self.facts, self.vocabulary, labels, allowed)

    def export(self, directory: str | os.PathLike, *, format: str = "npz", coordinates: str | None = None) -> Path:
        """Write the vectors with their labels to a new folder, as ``npz``, ``parquet``, ``tsv`` or ``csv``.

        :param coordinates: ``tangent``, ``ball`` or ``ambient``, for the entities in curved components. By default
            those in which the score is written.
        """
        return export(self, directory, format, coordinates)


def load(directory: str | os.PathLike, device: Any = None) -> Predictor:
    """Open a saved run, on a GPU if there is one and ``device`` names no other. No pickle is read."""
    return Predictor.read(directory, device)
