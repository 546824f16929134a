"""Is another tier worth it? Each goal against the current errors, and what is left to compute."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from emuherd.fitting.validation import Outlook, Summary
from emuherd.observables import MEASURES
from emuherd.schema import Record
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.feedback.goals import judged_by
from emuherd_coordinator.ledger import attempts
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.emulators import TrainingSummary
from emuherd_coordinator.points.submission import unsubmitted_tier

Statistic = Literal["rms", "p99", "max"]
_WORDS = {"rms": "rms error", "p99": "99th-percentile error", "max": "largest error"}
STALLED = 0.2  # Errors that fall with a smaller exponent are taken to be noise.
_TIMED = 200


@dataclass(frozen=True)
class ExponentTrend:
    """How a learning curve's exponent changes: a steep curve flattens, and a shallow one steepens.

    scripts/fit_forecast.py fits these.

    Attributes
    ----------
    most
        It grows by no more than this factor.
    """

    factor: float = 0.99
    power: float = 0.37
    most: float = 1.93

    def ahead(self, exponent: float) -> float:
        """The exponent to expect for the points to come, from the one measured so far."""
        return min(self.factor * exponent**self.power, self.most * exponent)


EXPONENT_TREND = ExponentTrend()
#: The exponent to come lies within this factor of the likely one in four cases of five.
EXPONENT_RANGE = 2.29


class Forecast(Record):
    """Whether an observable meets its goal, and if not, what that would take.

    Attributes
    ----------
    goal
        The error that is accepted, in percent of the observable's measure.
    models
        How many more training models it needs: the least, the likely and the most.
    """

    observable: str
    statistic: Statistic
    goal: float
    error: float
    met: bool
    models: tuple[int, int, int] | None
    cpu_hours: float | None
    sentences: tuple[str, ...]


def forecasts(db: Db, campaign: Campaign, summary: TrainingSummary) -> Iterator[Forecast]:
    """Yield a forecast for each goal in the campaign file."""
    for name, goal in campaign.settings.accuracy.items():
        if (errors := summary.validation.get(name)) is None:
            continue
        [(statistic, wanted)] = goal.model_dump(exclude_none=True).items()
        test, figures = judged_by(errors, statistic)
        error, unit = getattr(figures, statistic), error_unit(errors)
        verdict = "meets" if error <= wanted else "misses"
        sentences = [
            f"{name} {verdict} its goal of {wanted:g}{unit}: its {_WORDS[statistic]} is "
            f"{error:.2g}{unit} ({test}, {figures.models} points)."
        ]
        models = hours = None
        if error > wanted:
            models, sentence = _needed(campaign, name, errors, error / wanted)
            if models:
                if not campaign.imported:
                    hours = models[1] * _point_seconds(db, campaign) / 3600
                sentence += "." if hours is None else f", or {_hours(hours)}."
                sentence += _next_tier(db, campaign, errors, error, unit)
            sentences.append(sentence)
        sentences += [weak_spot(name, errors.outlook)] if errors.outlook else []
        yield Forecast(
            observable=name,
            statistic=statistic,
            goal=wanted,
            error=error,
            met=error <= wanted,
            models=models,
            cpu_hours=hours,
            sentences=tuple(sentences),
        )


def weak_spot(name: str, outlook: Outlook) -> str:
    """A sentence on where an observable is least sure."""
    sides = " and ".join(f"{side} {parameter}" for parameter, side in outlook.sides.items())
    point = ", ".join(f"{key} = {value:.4g}" for key, value in outlook.least_sure.items())
    along = ", ".join(f"{key} = {value:.3g}" for key, value in outlook.along.items())
    sentence = (
        f"{name} is least sure {f'at {sides}' if sides else 'in scattered corners'}, with "
        f"{outlook.times_typical:.1f} times its typical error bar; most of all near {point}."
    )
    return f"{sentence} Its errors peak at {along}." if along else sentence


def models_needed(models: int, exponent: float, excess: float) -> tuple[int, int, int]:
    """How many more models cut the error by the factor `excess`: the least, likely and most.

    The error is taken to fall as a power of their number.
    """
    least, likely, most = (
        math.ceil(
            models
            * math.expm1(min(math.log(excess) / (share * EXPONENT_TREND.ahead(exponent)), 30))
        )
        for share in (EXPONENT_RANGE, 1, 1 / EXPONENT_RANGE)
    )
    return least, likely, most


def _needed(
    campaign: Campaign, name: str, errors: Summary, excess: float
) -> tuple[tuple[int, int, int] | None, str]:
    if not errors.outlook:
        return None, "Train again for a forecast."
    if errors.outlook.exponent is None:
        return None, "There are too few points for a forecast; add a tier."
    if errors.outlook.exponent < STALLED:
        return None, (
            "Its error hardly fell as the points doubled, so more may not get there; look to the "
            "results' noise, the baseline or a smaller box."
        )
    have, target = errors.leave_one_out.models, campaign.targets[name]
    most = target.recipe.method.most_points(target.observable)
    more = models_needed(have, errors.outlook.exponent, excess)
    if have + more[0] > most:
        limit = f"the {most:,} points that a fit can use"
        return None, f"That would take more than {limit}; narrow the box."
    return more, f"It needs about {more[1]:,} more points ({more[0]:,} to {more[2]:,})"


def _next_tier(db: Db, campaign: Campaign, errors: Summary, error: float, unit: str) -> str:
    tier, have = unsubmitted_tier(db, campaign), errors.leave_one_out.models
    if tier is None or not (errors.outlook and errors.outlook.exponent):
        return ""
    sizes = [0, *campaign.settings.design.sizes]
    added = sizes[tier] - sizes[tier - 1]
    then = error * (1 + added / have) ** -EXPONENT_TREND.ahead(errors.outlook.exponent)
    return f" Tier {tier} adds {added}, and would give about {then:.2g}{unit}."


def _hours(hours: float) -> str:
    return f"{float(f'{hours:.2g}'):g} CPU hours" if hours >= 0.01 else "under 0.01 CPU hours"


def error_unit(errors: Summary) -> str:
    """The unit of an observable's errors, as it is written straight after a number."""
    words = MEASURES[errors.measure]
    return words if words.startswith("%") else f" {words}"


def _point_seconds(db: Db, campaign: Campaign) -> float:
    """The CPU seconds that a new point takes without replicas, judged by the latest tasks."""
    total = 0.0
    for name, job in campaign.jobs.items():
        if campaign.most_points(name, "training") == math.inf:
            # A host may report any time, so the longest tenth don't count.
            times = sorted(attempts.latest_seconds(db, name, _TIMED)) or [job.job.cost]
            total += job.job.realisations * fmean(times[: len(times) - len(times) // 10])
    return total
