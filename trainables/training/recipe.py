"""All of a trial's settings, which of them have an effect, and the course that they set."""

import math
from dataclasses import MISSING, Field, fields
from typing import Any

from trainables.answering.decoding import Decoding
from trainables.errors import InputError
from trainables.features.windows import Windowing
from trainables.readers.catalogue import Model, Tuning, basis_setting
from trainables.readers.recurrent.network import Architecture
from trainables.settings import Settings, Value, digest, pick
from trainables.training.course import Course
from trainables.training.losses import LOSSES
from trainables.training.optimiser import Optimisation
from trainables.training.order import Order
from trainables.training.reinforcement import Blend

# Raise this with any change to what a step computes or to a fixed default: it is part of every state's name.
TRAINING_VERSION = 2


GROUPS: list[Any] = [Model, Architecture, Tuning, Windowing, Optimisation, *LOSSES, Order, Blend, Decoding]
SETTINGS: dict[str, Field[Value]] = {field.name: field for group in GROUPS for field in fields(group)}
DEFAULTS: Settings = {name: field.default for name, field in SETTINGS.items() if field.default is not MISSING}


def names_in(*groups: type) -> list[str]:
    return [field.name for group in groups for field in fields(group)]


_WITHOUT_TRAINING = {"epochs", *names_in(Model, Architecture, Windowing, Decoding)}


def has_effect(name: str, settings: Settings) -> bool:
    if settings.get("epochs") == 0 and name not in _WITHOUT_TRAINING:
        return False
    rule = SETTINGS[name].metadata["rule"]
    return rule.condition is None or bool(rule.condition.holds(DEFAULTS | settings) == rule.needs_condition)


def suits(name: str, model: Value) -> bool:
    """Whether this kind of model has the setting at all."""
    return controller(name) != "model" or has_effect(name, {"model": model})


def controller(name: str) -> str | None:
    """The setting that decides whether this one has an effect."""
    condition = SETTINGS[name].metadata["rule"].condition
    return condition.name if condition else None


def effective(settings: Settings) -> Settings:
    """With the fixed defaults filled in, without what has no effect, and in the usual order."""
    full = DEFAULTS | settings
    return {name: full[name] for name in SETTINGS if name in full and has_effect(name, full)}


def chart(settings: Settings, windows: int, conditions: object) -> Course:
    """`conditions` is what else decides a training: the data, the model's revision and the precision."""
    # A model or a set of vectors counts by its revision rather than by where it lies, so that a study can move.
    # A setting at its default is left out, so that adding one to the code renames no state.
    unnamed = basis_setting(settings), "seed"
    deciding = {name: value for name, value in settings.items() if name not in unnamed and value != DEFAULTS.get(name)}
    trunk = digest(TRAINING_VERSION, conditions, {k: v for k, v in deciding.items() if k not in names_in(Blend)})
    if settings["epochs"] == 0:
        return Course(0, 0, trunk, trunk, 0, 0)
    optimisation, order, blend = pick(Optimisation, settings), pick(Order, settings), pick(Blend, settings)
    steps = optimisation.steps(windows)
    if blend.rl != "none" and blend.fork(steps) >= steps:
        raise InputError(
            f"rl_start: '{blend.rl_start}' is never reached in a training of {steps} batches. "
            "Lower it, or give a share of training such as 0.5."
        )
    branch = trunk if blend.rl == "none" else digest(trunk, deciding)
    paced = math.ceil(order.pace * optimisation.steps_per_epoch(windows)) if order.sampling == "curriculum" else 0
    return Course(steps, blend.fork(steps), trunk, branch, optimisation.seed, paced)
