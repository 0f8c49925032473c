"""Restoring a policy for continuous states from the record in its file."""

from mg_agents.algorithms.offline.on_demand import Imitating, OnDemandPolicy, Solving
from mg_agents.algorithms.offline.pmvi import PessimisticNash
from mg_agents.algorithms.offline.posterior import Hedging
from mg_agents.estimators.feature_maps import restored_features
from mg_agents.estimators.feature_source import Features
from mg_agents.estimators.ridge import LinearFit
from mg_envs.policies.files import Record
from mg_envs.spec.knowledge import Knowledge


class Reader:
    """The reader that `mg_envs.policies.files` calls for a record of the form "regressed"."""

    @staticmethod
    def from_record(record: Record, features: object) -> OnDemandPolicy:
        (max_mask, min_mask), player = record["masks"], record["player"]
        known = Knowledge(
            horizon=len(record["fits"]),
            n_max_actions=max_mask.shape[1],
            n_min_actions=min_mask.shape[1],
            max_mask=max_mask,
            min_mask=min_mask,
            features=restored_features(record["features"], features),
        )
        fits = [[LinearFit(**fit) for fit in fits] for fits in record["fits"]]
        common = Features(known, record["sample"]), fits, player, record["stationary"]
        if (rule := record.get("rule")) is None:
            return Imitating(*common)
        if "beta" in rule:
            return Solving(*common, record["bounds"], PessimisticNash(known, player, rule["beta"]))
        return Solving(*common, record["bounds"], Hedging.drawn(known, player, rule["normals"]))
