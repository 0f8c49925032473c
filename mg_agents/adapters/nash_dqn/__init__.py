"""`NashDQN`, a Stable-Baselines3 algorithm that learns both sides. Start with `model.py`."""
