"""Refuse an edit of `campaign.toml` that would alter what existing results mean."""

from collections.abc import Iterator, Mapping
from typing import Any

from emuherd.errors import InputError
from emuherd.jobs.job import Job
from emuherd.parameters import ParameterSpace
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.campaign.design import DesignState
from emuherd_coordinator.campaign.outdated import OutdatedJob
from emuherd_coordinator.campaign.own_parameters import as_typed

_Change = tuple[str, Any, Any]  # A key, its recorded value, and its value in the file.


def check_unchanged(
    campaign: Campaign, space: ParameterSpace, jobs: Mapping[str, Job], design: DesignState | None
) -> None:
    """Raise `InputError` if the campaign differs from what was recorded at submission."""
    changes = [
        *_differences("parameters", _as_typed(space), _as_typed(campaign.space, space)),
        *_differences("constraints", space.constraints, campaign.space.constraints),
        *_job_changes(campaign, jobs),
        *(_design_changes(campaign, design) if design else ()),
    ]
    if changes:
        key, was, now = changes[0]
        raise InputError(
            f"campaign.toml: '{key}' was {_shown(was)} when points were submitted and is now "
            f"{_shown(now)}, which would change what they mean; put it back, or start a new "
            f"campaign{' (a range may only be widened)' * key.startswith('parameters')}."
        )


def _job_changes(campaign: Campaign, jobs: Mapping[str, Job]) -> Iterator[_Change]:
    for name, was in jobs.items():
        now = campaign.jobs[name].job if name in campaign.jobs else None
        if now is None:
            yield f"jobs.{name}", "there", None
        elif was.kind != now.kind:
            yield f"jobs.{name}.kind", was.kind, now.kind
        elif not isinstance(now, OutdatedJob):  # That was compared as the file was read.
            yield from _differences(f"jobs.{name}", was.full_settings, now.full_settings)
            yield from _differences(f"jobs.{name}", as_typed(was.own), as_typed(now.own))
            if [need.spec for need in was.needs] != [need.spec for need in now.needs]:
                yield f"jobs.{name}.needs", "another list of jobs", list(campaign.jobs[name].needs)


def _design_changes(campaign: Campaign, state: DesignState) -> Iterator[_Change]:
    designs = (state.design, campaign.settings.design)
    was, now = (design.model_dump(mode="json", exclude={"holdout"}) for design in designs)
    for table in (was, now, *was["focus"], *now["focus"]):
        table["tiers"] = table["tiers"][: max(state.submitted)]
    return _differences("design", was, now)


def _differences(table: str, was: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[_Change]:
    for key in {**was, **now}:
        if was.get(key) != now.get(key):
            yield f"{table}.{key}", was.get(key), now.get(key)


def _as_typed(space: ParameterSpace, before: ParameterSpace | None = None) -> dict[str, Any]:
    """The parameters as the file has them. A range that has only widened counts as `before`."""
    spans = dict(space.varied)
    for name, old in before.varied.items() if before else ():
        new = spans.get(name)
        if new and new.coordinate == old.coordinate:
            holds = new.range[0] <= old.range[0] and old.range[1] <= new.range[1]
            spans[name] = old if holds else new
    ranges = {
        name: span.model_dump(mode="json") if span.coordinate else list(span.range)
        for name, span in spans.items()
    }
    return ranges | space.fixed


def _shown(value: Any) -> str:
    return "absent" if value is None else str(value)
