"""The work of a diagnosis that is no run of the repro: comparing traces, replaying calls, and using the script."""
