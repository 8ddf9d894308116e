"""Finding, downloading, unpacking and reading a user's files. Nothing here knows about labels."""
