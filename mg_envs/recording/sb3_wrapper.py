"""`RecordEpisodes` for a Stable-Baselines3 `VecEnv`. It is imported only when needed."""

from typing import Any

from stable_baselines3.common.vec_env import VecEnvWrapper

from mg_envs.recording.recorder import Recorder


class RecordVecEnv(Recorder, VecEnvWrapper):
    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        return self._recorded(self.venv.step_wait)
