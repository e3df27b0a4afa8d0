"""The pure planner: observations in, next trials or a verdict out."""
