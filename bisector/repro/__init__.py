"""Reading a repro in the forms that people have it."""
