"""What to try next. Optuna chooses, on a study in memory that is rebuilt from the ledger."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages import InMemoryStorage
from optuna.trial import TrialState

from search_spaces.domains import Axis, Choice, Range
from search_spaces.schema import Search
from search_spaces.space import Configuration, Space
from study.folder.ledger import Trial
from study.search.objective import best_merit
from trainables.settings import Settings, Value

Resolve = Callable[[Configuration], list[Trial]]
_REDRAWS = 64  # after a repeat, before the grid is searched for what is left
_RESERVE, _RESERVED_SHARE = 4, 8  # configurations at most, and one in so many

optuna.logging.set_verbosity(optuna.logging.ERROR)


class _Revisable(InMemoryStorage):
    """TPE learns from a trial that waits at a rung as from a pruned one, although it may yet go on."""

    def check_trial_is_updatable(self, trial_id: int, trial_state: TrialState) -> None:
        pass


class Proposer:
    """Never proposes a trial twice. An extended space has other distributions, which is why Optuna is rebuilt."""

    def __init__(self, space: Space, search: Search, resolve: Resolve, trials: Sequence[Trial]) -> None:
        self._space, self._search, self._resolve = space, search, resolve
        self._seen = {trial.identity for trial in trials}
        self._left = (search.budget or math.inf) - sum(not trial.untrained for trial in trials)
        seed = search.seed + len(trials) * 7919  # a resume does not draw the same numbers again
        self._warm_up = warm_up = min(10, max(4, (search.budget or 0) // 3))
        tpe = TPESampler(seed=seed, n_startup_trials=warm_up, constant_liar=True)
        self._storage, sampler = _Revisable(), tpe if search.method == "tpe" else RandomSampler(seed)
        self.optuna = optuna.create_study(storage=self._storage, direction="maximize", sampler=sampler)
        # ASHA judges before RL can show, so the last trials are kept for the best starts under the other blends.
        seeds, blind = space.repeats(), search.method == "tpe" and search.stops_early
        share = (search.budget or 0) // seeds // _RESERVED_SHARE
        self.reserve = seeds * min(share, _RESERVE) if blind and len(space.values("rl")) > 1 else 0
        self._random = optuna.create_study(sampler=RandomSampler(seed + 1))
        self._ties = random.Random(seed)
        self._uses: Counter[tuple[str, Value]] = Counter()  # of each choice, by its axis
        self._configurations: set[str] = set()
        self._numbers: dict[str, int] = {}  # Optuna's, by identity
        # New seeds for the configurations that were tried come first.
        self._owed = iter([space.locate(trial.settings)[0] for trial in trials if not trial.untrained])
        self._grid = space.grid()
        for trial in trials:
            self.observe(trial)

    @property
    def spent(self) -> bool:
        return self._left <= 0

    @property
    def to_draw(self) -> float:
        """The trials still to come that begin from nothing."""
        return max(self._left - self.reserve, 0)

    def propose(self, finalists: Callable[[], Sequence[Trial]]) -> list[Trial]:
        """A new configuration with all its seeds, or nothing once the space or the budget is used up."""
        if self.spent:
            return []
        for configuration in chain(() if self.to_draw else self._other_blends(finalists()), self._candidates()):
            fresh = [each for each in self._resolve(configuration) if each.identity not in self._seen]
            if len(fresh) > self._left:
                break
            if fresh:
                self._seen.update(each.identity for each in fresh)
                self._left -= len(fresh)
                return fresh
        self._left = 0
        return []

    def observe(self, trial: Trial) -> None:
        """Tells Optuna that a trial has begun, which keeps TPE away from it, or how far it has come."""
        if trial.untrained:
            return
        if trial.identity not in self._numbers:
            path = self._space.locate(trial.settings)[1]
            self._configurations.add(trial.configuration)
            self._uses.update((axis.place, value) for axis, value in path)
            self.optuna.enqueue_trial({axis.place: value for axis, value in path})
            asked = self.optuna.ask({axis.place: distribution(axis) for axis, _ in path})
            self._numbers[trial.identity] = asked.number  # which is its id too, in a storage of one study
        if trial.status == "running" and not trial.held:
            return
        told = self._numbers[trial.identity]
        merits = {each.number: best_merit(self._search.objective, each) for each in trial.evaluations}
        if trial.status == "completed":
            self._storage.set_trial_state_values(told, TrialState.COMPLETE, [max(merits.values())])
        else:
            # TPE would take a FAIL for unexplored ground. Pruned with no score is the worst, which it shuns.
            for number, merit in merits.items() if trial.status in ("running", "stopped") else ():
                self._storage.set_trial_intermediate_value(told, number, merit)
            self._storage.set_trial_state_values(told, TrialState.PRUNED)

    def _other_blends(self, finalists: Sequence[Trial]) -> Iterator[Configuration]:
        for trial in finalists:
            tried = {each.settings["rl"] for each in finalists if each.course.trunk == trial.course.trunk}
            for rl in self._space.values("rl"):
                if rl not in tried:
                    yield self._sample(self._random, trial.settings | {"rl": rl})

    def _candidates(self) -> Iterator[Configuration]:
        yield from self._owed
        if self._search.method != "grid":
            yield (chosen := self._sample(self.optuna, {}))
            # Asked again, TPE is slow to give the same answer. So try its neighbours, further away each time.
            near = chosen.settings if self._search.method == "tpe" else {}
            for redraw in range(_REDRAWS):
                kept = {name: value for name, value in near.items() if self._ties.random() > (redraw + 8) / 40}
                yield self._sample(self._random, kept)
        if not any(axis.continuous for _, axis in self._space.all_axes()):
            yield from iter(lambda: next(self._grid, None), None)  # wrapped, so that leaving this does not close it

    def _sample(self, study: optuna.Study, kept: Settings) -> Configuration:
        """Define-by-run, so that a setting is drawn only under the choices where it has an effect."""
        draft = study.ask()
        warming_up = isinstance(study.sampler, TPESampler) and len(self._configurations) < self._warm_up

        def draw(name: str, axis: Axis) -> Iterable[Choice]:
            if name in kept and (same := axis.find(kept[name])):
                return [same]
            if not isinstance(span := axis.domain, Range):
                if warming_up:  # every choice gets its turn, which a few random draws would not ensure
                    return [min(span, key=lambda each: (self._uses[axis.place, each.value], self._ties.random()))]
                value: Any = draft.suggest_categorical(axis.place, [choice.value for choice in span])
            elif span.whole:
                value = draft.suggest_int(axis.place, int(span.low), int(span.high), log=span.log)
            else:
                value = draft.suggest_float(axis.place, span.low, span.high, log=span.log)
            return filter(None, [axis.find(value)])

        configuration = next(self._space.configurations(draw))
        study.tell(draft, state=TrialState.FAIL)  # only a draft: `observe` records the trials that come of it
        return configuration


def distribution(axis: Axis) -> BaseDistribution:
    if not isinstance(span := axis.domain, Range):
        return CategoricalDistribution([choice.value for choice in span])
    if span.whole:
        return IntDistribution(int(span.low), int(span.high), log=span.log)
    return FloatDistribution(span.low, span.high, log=span.log)
