"""The criterion: assigners, each with the weighted terms that read its matches."""

from typing import NamedTuple

import torch
from torch import Tensor

from faceyolo.assigners.base import Assigner
from faceyolo.config.model import ModelConfig, Objective
from faceyolo.config.recipe import Recipe
from faceyolo.errors import InputError
from faceyolo.losses.averages import Average, LevelAverage
from faceyolo.losses.targets import build_targets
from faceyolo.losses.term import Term
from faceyolo.structures import HeadTraits, Matches, Predictions, Targets


class Losses(NamedTuple):
    total: Tensor  # what to differentiate
    terms: dict[str, Tensor]  # with their gains
    matches: Matches  # the main assigner's, for the final predictions


class Branch:
    """One assigner and its terms."""

    def __init__(self, objective: Objective, recipe: Recipe, head: HeadTraits) -> None:
        self.assigner = Assigner.create(objective.assigner, recipe)
        self.terms = {name: Term.create(choice, recipe) for name, choice in objective.loss.items()}
        self.gains = {name: term.gain * recipe.gain_factor(name) for name, term in self.terms.items()}
        self.average = LevelAverage if objective.normalise == "levels" else Average
        rules: list[Assigner | Term] = [self.assigner, *self.terms.values()]
        for rule in rules:
            if objection := rule.objection(head):
                raise InputError(f"{rule.name} cannot train a {head.name} head: {objection}")
        if objective.normalise == "levels" and not head.levels:
            raise InputError(f"a {head.name} head has no levels; use `normalise: matches`")

    def __call__(self, predictions: Predictions, targets: Targets) -> Losses:
        with torch.no_grad():
            matches = self.assigner(predictions.detached(), targets)
        rows = build_targets(predictions, targets, matches)
        average = self.average(rows)
        terms = {name: self.gains[name] * term(rows, average) for name, term in self.terms.items()}
        return Losses(torch.stack(list(terms.values())).sum() * average.step_scale, terms, matches)


def trains_landmarks(config: ModelConfig, recipe: Recipe) -> bool:
    terms = [(name, Term.create(choice)) for part in config.objectives for name, choice in part.loss.items()]
    return any(term.reads_landmarks and term.gain * recipe.gain_factor(name) for name, term in terms)


class Criterion:
    def __init__(self, config: ModelConfig, recipe: Recipe, head: HeadTraits) -> None:
        self.branches = [Branch(objective, recipe, head) for objective in config.objectives]

    def __call__(self, predictions: Predictions, targets: Targets) -> Losses:
        stages = (predictions, *predictions.earlier)
        parts = [branch(stage, targets) for stage in stages for branch in self.branches]
        terms: dict[str, Tensor] = {}
        for part in parts:
            terms |= {name: terms.get(name, 0) + value.detach() for name, value in part.terms.items()}
        return Losses(torch.stack([part.total for part in parts]).sum(), terms, parts[0].matches)
