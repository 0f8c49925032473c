"""Import games from OpenSpiel, and export datasets to Minari and d3rlpy."""
