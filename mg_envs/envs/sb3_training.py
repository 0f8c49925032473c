"""Find out which side a Stable-Baselines3 model was trained as, and on which observations."""

from typing import Any

import numpy as np

from mg_envs.envs.unwrapping import attribute_of, side_of
from mg_envs.models.game import Game


def training_side(model: Any) -> Any:
    """Return the side that a model was first trained as, or None if that is not known."""
    made_for, attached = side_of(model), side_of(model.get_env())
    if made_for and attached and made_for != attached:
        buffer = getattr(model, "rollout_buffer", None) or getattr(model, "replay_buffer", None)
        if buffer is not None and buffer.size():
            raise ValueError(
                f"The model was made for the {made_for} player, but may have trained since as the "
                f'{attached} player of its environment. Pass player="max" or player="min".'
            )
    return made_for or attached


def check_observations(model: Any, game: Game, normaliser: Any) -> None:
    """Refuse a model that was trained on observations that differ from the game's own."""
    # A model keeps its latest observations, and `save` stores them.
    held = vars(model).values() if normaliser is None else [normaliser.get_original_obs()]
    shape = model.observation_space.shape
    batches = [x for x in held if isinstance(x, np.ndarray) and x.shape[1:] == shape]
    # A freshly loaded model, which has no logger yet, may hold only unnormalised observations.
    seen = bool(batches) and hasattr(model, "logger")
    normalised = normaliser is not None and normaliser.norm_obs

    def fits(source: object) -> bool:
        if not isinstance(source, Game) or not all(map(source.observer.recognises, batches)):
            return False
        return seen or normalised or _gradients_fit(model, source)

    if fits(game) or fits(attribute_of(model.get_env(), "game")):
        return
    raise ValueError(
        f"The model learned from observations that {game} does not give, so its score could be "
        "wrong. If `VecNormalize` changed them, load it with `env=VecNormalize.load(...)`. If "
        "another wrapper did, pass `transform=` to `SB3Policy`. If they are another game's, load "
        "it with that game's `env=`."
    )


def _gradients_fit(model: Any, game: Game) -> bool:
    """Return whether the optimiser's running moments could come from this game's observations.

    Loading with `env=` discards a model's last observations, but keeps those moments. The gradient
    of a weight in the first layer is linear in its input, and the input of the bias is 1. So any
    linear relation that holds among the inputs also holds among the gradients. It then holds for
    Adam's means of the gradients. If one input is c times another, the mean squares differ by c².
    """
    import torch
    from scipy.linalg import null_space
    from stable_baselines3.common.torch_layers import FlattenExtractor

    network, observer = model.policy, game.observer
    decays = any(group.get("weight_decay") for group in network.optimizer.param_groups)
    if decays or network.features_extractor_class is not FlattenExtractor:
        return True
    layer = next(part for part in network.modules() if isinstance(part, torch.nn.Linear))
    records = [network.optimizer.state.get(part, {}) for part in (layer.weight, layer.bias)]
    squares = [record.get("exp_avg_sq", record.get("square_avg")) for record in records]
    if any(square is None for square in squares):
        return True
    inputs, bias = (square.double().sum(0).sqrt().cpu().numpy() for square in squares)
    live = np.flatnonzero(~game.terminal)
    shown = observer.batch(0, live)
    if len(inputs) != shown.shape[1]:
        return False
    # Entries 0 and 2 are both proportional to the step. A one-hot step, if any, comes last.
    address, _, share = observer.batch(1, live[:1])[0, :3]
    constant = np.ptp(shown, axis=0) == 0
    if game.horizon:
        constant[[0, 2]] = constant[observer.hot or len(constant) :] = False
    if "exp_avg" in records[0]:
        features = slice(3, observer.hot or None)
        weights, biases = (record["exp_avg"].double().cpu().numpy() for record in records)
        design = np.column_stack([shown[:, features], np.ones(len(live))])
        relations = null_space(design.T @ design, rcond=1e-12)
        broken = np.column_stack([weights[:, features], biases]) @ relations
        if np.linalg.norm(broken) > 1e-3 * np.linalg.norm(np.append(inputs, bias)):
            return False
    found = np.append(inputs[constant], inputs[0] / (address or 1))
    expected = np.append(bias * np.abs(shown[0, constant]), inputs[2] / (share or 1))
    return bool(np.allclose(found, expected, rtol=0.01, atol=1e-6 * bias))
