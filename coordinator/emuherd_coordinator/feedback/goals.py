"""Judge an emulator's errors against the goals in the campaign file."""

from emuherd.fitting.validation import Figures, Summary
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.ledger.emulators import TrainingSummary

#: A smaller hold-out misses the box's hard corners, so leave-one-out errors count too.
FAIR_HOLDOUT = 30


def judged_by(summary: Summary, statistic: str) -> tuple[str, Figures]:
    """The name and the figures of the test that a goal on this statistic is judged by."""
    tests = {"hold-out": summary.holdout} if summary.holdout else {}
    if not summary.holdout or summary.holdout.models < FAIR_HOLDOUT:
        tests["leave-one-out"] = summary.leave_one_out
    return max(tests.items(), key=lambda test: getattr(test[1], statistic))


def furthest_from_goal(campaign: Campaign, summary: TrainingSummary) -> str:
    """The observable whose error is the most times its goal. With no goals, the first one."""
    ratios = {
        name: getattr(judged_by(summary.validation[name], statistic)[1], statistic) / wanted
        for name, goal in campaign.settings.accuracy.items()
        if name in summary.validation
        for statistic, wanted in goal.model_dump(exclude_none=True).items()
    }
    return max(ratios, key=ratios.__getitem__, default=next(iter(summary.validation)))
