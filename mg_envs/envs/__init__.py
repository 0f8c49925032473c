"""The PettingZoo and Gymnasium environments of a game, and matches between two players."""
