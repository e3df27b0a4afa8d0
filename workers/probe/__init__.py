"""Code that runs inside an environment: standard library only, Python 3.6 and later."""
