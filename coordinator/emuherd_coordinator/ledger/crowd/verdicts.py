"""Decide which of a task's replicas to believe. Pure functions; the ledger acts on the verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from emuherd_coordinator.campaign.settings import Replication
from emuherd_coordinator.ledger.states import Wants


@dataclass(frozen=True)
class Replica:
    """One result of a task, with what is known of the host that sent it.

    Attributes
    ----------
    alone
        Its host's record lets it stand without another.
    doubted
        Its host has been caught since, so its word confirms nothing.
    struck
        Its volunteer has a strike, so it stands only beside one without, or a trusted one.
    invited
        Its volunteer didn't join openly.
    on_gpu
        A GPU computed all or part of it.
    """

    id: int
    host: int
    volunteer: int
    trusted: bool
    alone: bool
    doubted: bool
    struck: bool = False
    invited: bool = True
    on_gpu: bool = False


@dataclass(frozen=True)
class Verdict:
    """What to do with a task's replicas.

    Attributes
    ----------
    valid
        The replicas to accept. The one that the others were measured against comes first.
    wrong
        Those that a trusted host or a quorum contradicts.
    discredited
        Those whose host was caught or banned, and that no other volunteer confirms.
    wants
        The attempt that is needed before any can be accepted.
    """

    valid: Sequence[Replica] = ()
    wrong: Sequence[Replica] = ()
    discredited: Sequence[Replica] = ()
    wants: Wants | None = None


def judge(
    replicas: Sequence[Replica],
    disputes: Collection[tuple[int, int]],
    policy: Replication,
    *,
    spot_check: bool,
) -> Verdict:
    """Decide which replicas are valid, or which attempt is needed first.

    `replicas` are oldest first, and `disputes` the pairs of their ids that disagree.
    """

    def agree(one: Replica, other: Replica) -> bool:
        return (min(one.id, other.id), max(one.id, other.id)) not in disputes

    def agreeing_volunteers(replica: Replica) -> set[int]:
        return {r.volunteer for r in replicas if not r.doubted and agree(replica, r)}

    discredited = [r for r in replicas if r.doubted and not agreeing_volunteers(r) - {r.volunteer}]
    live = [r for r in replicas if r not in discredited]
    disputed = any(not agree(one, other) for one in live for other in live)
    references = [r for r in live if r.trusted]
    # A majority may be one person with two names, so only a trusted host ends a dispute.
    if not references and policy.spot_checks and (spot_check or disputed):
        return Verdict(discredited=discredited, wants=Wants.TRUSTED)
    quorum = max(policy.quorum, 2) if disputed else policy.quorum
    with_quorum = [r for r in live if not r.doubted and len(agreeing_volunteers(r)) >= quorum]
    lone = [r for r in live if r.alone and not (r.doubted or disputed)]
    references += [r for r in live if r in (*with_quorum, *lone) and not r.struck]
    if not references and with_quorum:  # There may be nobody else to ask.
        if policy.spot_checks:
            return Verdict(discredited=discredited, wants=Wants.TRUSTED)
        references = with_quorum
    if not references:
        return Verdict(discredited=discredited, wants=Wants.REPLICA if live else Wants.FIRST)
    others = [r for r in live if r != references[0]]
    return Verdict(
        valid=[references[0], *(r for r in others if agree(references[0], r))],
        wrong=[r for r in others if not agree(references[0], r)],
        discredited=discredited,
    )


def chance_to_stand_alone(streak: int, policy: Replication, *, vouched: bool) -> float:
    """The probability that a host's next result needs no replica.

    This is BOINC's rule: after a run of confirmed results, one in that many is still replicated.
    Accomplices can give each other a run, so a trusted host must have confirmed part of it.
    """
    has_record = streak >= policy.trust_after and (vouched or not policy.spot_checks)
    return 1 - 1 / streak if has_record else 0.0


def chance_of_spot_check(delivered: int, policy: Replication) -> float:
    """The probability that a trusted host computes a host's next result again.

    A new or caught host's next result is checked, and the rate then falls to the campaign's.
    """
    return max(policy.spot_checks, 1 / (1 + delivered)) if policy.spot_checks else 0.0
