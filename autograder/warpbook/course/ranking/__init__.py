"""The ranking of a lab by Op Time: the board, the final measurement, and the points that follow."""
