"""Fitting feature maps to data, and describing them in plain values that a policy file can hold."""

import copy
import math
from dataclasses import asdict, dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from scipy import sparse

from mg_agents import tuning
from mg_agents.features import READY_MAPS, Basis, FeatureMap, Nystrom, automatic
from mg_envs._support.arrays import FloatArray, States
from mg_envs._support.checks import behind
from mg_envs.data.dataset import Dataset
from mg_envs.policies.files import Record
from mg_envs.spec.kernels import RBF, Matern
from mg_envs.spec.point_layout import PointLayout

_KERNELS = {kernel.__name__: kernel for kernel in (RBF, Matern)}
_FITTED_ON, _COMPARED = 4096, 8


@runtime_checkable
class Transformer(Protocol):
    """Anything like a scikit-learn transformer."""

    def fit(self, X: Any, /) -> Any: ...

    def transform(self, X: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Transformed:
    """A transformer as a basis. `sample` is what a copy of it was fitted on, if it was unfitted."""

    transformer: Any
    sample: States

    @classmethod
    def of(cls, transformer: Any, states: States) -> Self:
        """Take a fitted transformer as it is, or fit a copy to a few thousand of `states`."""
        try:
            (fitted := cls(transformer, states[:0]))(states[:1])
            return fitted
        except AttributeError:  # scikit-learn's NotFittedError is one.
            own, sample = copy.deepcopy(transformer), states[:: math.ceil(len(states) / _FITTED_ON)]
        # Loading fits it again, and must come to the same features.
        settings = own.get_params() if hasattr(own, "get_params") else {}
        for name, value in settings.items():
            if name.endswith("random_state") and value is None:
                own.set_params(**{name: 0})
        own.fit(sample.reshape(len(sample), -1))
        return cls(own, sample.copy())

    def __call__(self, states: States) -> FloatArray:
        features = self.transformer.transform(np.reshape(states, (len(states), -1)))
        return np.asarray(features.toarray() if sparse.issparse(features) else features)


@dataclass(frozen=True, eq=False)
class ViewFeatures:
    """Features of a player's observation. If the players take turns, each has its own weights."""

    basis: Basis
    layout: PointLayout

    def __call__(self, points: States) -> FloatArray:
        features = np.asarray(self.basis(points[:, : self.layout.width]), np.float64)
        if not self.layout.alternates:
            return features
        of_min = points[:, self.layout.width].reshape(-1, *[1] * (features.ndim - 1))
        turn = np.broadcast_to(of_min, (*features.shape[:-1], 1))
        return np.concatenate([features * (1 - of_min), features * of_min, turn], axis=-1)


def basis_for(given: Any, states: States) -> Any:
    """Return features as they are, but fit a transformer, or build a ready map, to `states`."""
    if isinstance(given, Transformer):
        return Transformed.of(given, states)
    return given(states) if needs_a_sample(given) else given


def default_basis(data: Dataset, width: int | None = None) -> Basis:
    """Return `automatic`, fitted to the first `width` coordinates and to discounted returns."""
    returns, fading = data.rewards.copy(), np.zeros(len(data))
    if data.steps is not None:
        fading[:-1] = tuning.RETURN_FADING * (np.diff(data.steps) == 1)
    for reach in (1, 2, 4, 8, 16):  # Each pass doubles the number of rewards that are summed.
        returns[:-reach] += fading[:-reach] * returns[reach:]
        fading[:-reach] = fading[:-reach] * fading[reach:]
    return automatic(data.states[:, :width], returns / (np.abs(returns).max() or 1.0))


def needs_a_sample(given: object) -> bool:
    """Return whether this is a transformer, or a function that builds a ready map."""
    return isinstance(given, Transformer) or any(given is ready for ready in READY_MAPS)


def features_record(features: Any, states: States) -> Record:
    """Describe features for a file. Of a user's own, keep a few values to check them by."""
    if isinstance(features, ViewFeatures):
        inner = features_record(features.basis, states[:, : features.layout.width])
        return {"map": "view", "basis": inner, "layout": vars(features.layout)}
    kernel = getattr(features, "kernel", None)
    if type(features) in FeatureMap.kinds().values() and type(kernel) in (type(None), RBF, Matern):
        record: dict[str, Any] = {"map": type(features).__name__, "fields": dict(vars(features))}
        if kernel is not None:
            record["fields"]["kernel"] = {"name": type(kernel).__name__, **asdict(kernel)}
        return record
    sample = features.sample if isinstance(features, Transformed) else states[:0]
    states = states[:_COMPARED]
    return {
        "map": "own",
        "sample": sample,
        "at": states,
        "values": np.array(features(states), float),
    }


def restored_features(record: Record, given: Any) -> Any:
    """Return the features that a record describes, with `given` for those that were the user's."""
    if record["map"] == "view":
        return ViewFeatures(
            restored_features(record["basis"], given), PointLayout(**record["layout"])
        )
    if record["map"] != "own":
        kind, fields = FeatureMap.kinds()[record["map"]], dict(record["fields"])
        if issubclass(kind, Nystrom):
            fields["kernel"] = _KERNELS[fields["kernel"]["name"]](fields["kernel"]["length_scale"])
        return kind(**fields)
    if isinstance(given, Transformer):
        given = Transformed.of(given, record["sample"] if len(record["sample"]) else record["at"])
    elif not callable(given):
        given = getattr(behind(given, "knowledge"), "features", None)
    if not callable(given):
        raise ValueError(
            "This policy uses features of your own or of its game, and a file holds no code. Pass "
            "the same function, transformer or game again as features=."
        )
    found, expected = np.asarray(given(record["at"]), np.float64), record["values"]
    if (
        found.shape != expected.shape
        or np.abs(found - expected).max() > 1e-5 * np.abs(expected).max()
    ):
        raise ValueError(
            "features= gives other values than the features that this policy was fitted with. "
            "Pass the same function, or a transformer with the same settings and seed."
        )
    return given
