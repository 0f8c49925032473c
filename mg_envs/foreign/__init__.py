"""Any two-player PettingZoo environment, behind one small interface."""
