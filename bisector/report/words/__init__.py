"""The records of the stages, put into sentences. Nothing here reads the database, or decides what is true."""
