"""What the search for an analysis's posterior keeps between its rounds."""

from emuherd.schema import Record

_Rows = tuple[tuple[float, ...], ...]


class PendingTest(Record):
    """A sample of the emulated posterior whose true run is queued, at the point `name`.

    Attributes
    ----------
    emulated
        Its log-posterior and then its derived parameters, from the emulator that drew it.
    """

    name: str
    sample: tuple[float, ...]
    emulated: tuple[float, ...]


class RoundError(Record):
    """How far an emulator of `runs` points was off, at fresh samples of its own posterior.

    Attributes
    ----------
    chi2
        The rms error of chi^2.
    derived, derived_bias
        The largest rms error and mean error of a derived parameter, in its standard deviations.
    """

    runs: int
    chi2: float
    derived: float
    derived_bias: float = 0.0


class SearchState(Record):
    """The search so far. Rows hold the values of Cobaya's sampled parameters.

    Attributes
    ----------
    analysis
        A digest of the priors and likelihoods that the rest belongs to.
    walkers, samples
        The tempered chain's last positions, and samples of the posterior itself.
    derived_stds
        The standard deviation of each derived parameter among those samples.
    tested_runs
        How many runs the fit had that `tests` are of.
    errors
        One for each round since the chain last moved beyond the runs.
    failed_checks
        How many chains have failed their verification.
    chain_version
        The emulator's version that the chain in the folder was begun with.
    """

    analysis: str = ""
    rounds: int = 0
    walkers: _Rows = ()
    samples: _Rows = ()
    derived_stds: tuple[float, ...] = ()
    tests: tuple[PendingTest, ...] = ()
    tested_runs: int = 0
    errors: tuple[RoundError, ...] = ()
    failed_checks: int = 0
    chain_version: int | None = None
