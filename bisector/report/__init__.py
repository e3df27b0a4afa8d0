"""What a bisection looks like to a reader."""
