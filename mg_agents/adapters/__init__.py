"""Stable-Baselines3: a vector environment, exact scores, trained replies and `NashDQN`."""
