"""Finding, downloading, unpacking and reading a user's files. Nothing here knows about labels.

From the network: `http_client` opens a URL, `download` saves it and resumes it, and `archives` unpacks it.
From the disk: `paths` tidies a typed path, `finder` lists folders, `text` and `yaml_files` read one file, `bulk` reads
many, and `scan_cache` keeps what was read until the files change.
"""
