"""Online learning with proven mistake bounds."""

# The imports are lazy, so that a client or `--help` does not load numba and River.
lazy from stream_learner import errors, theory
lazy from stream_learner.advisers.boosted import Boosted
lazy from stream_learner.advisers.linear import Linear
lazy from stream_learner.backtest.replay import replay
lazy from stream_learner.client.async_client import AsyncClient
lazy from stream_learner.client.sync_client import Client
lazy from stream_learner.engine.engine import Engine
lazy from stream_learner.experts.grid import Grid
lazy from stream_learner.features.profile_transformer import Profiles
lazy from stream_learner.learners.find_s import FindS
lazy from stream_learner.learners.fixed_share import FixedShare
lazy from stream_learner.learners.halving import Halving
lazy from stream_learner.learners.weighted_majority import WeightedMajority
lazy from stream_learner.learners.winnow import Winnow

__all__ = [
    "AsyncClient",
    "Boosted",
    "Client",
    "Engine",
    "FindS",
    "FixedShare",
    "Grid",
    "Halving",
    "Linear",
    "Profiles",
    "WeightedMajority",
    "Winnow",
    "errors",
    "replay",
    "theory",
]
