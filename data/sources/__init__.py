"""What detect reads.

`find` turns the text of `--source` into sources. `frames` decodes those that are images and videos, and `live` follows
cameras, streams and the `screen`. Both give batches of frames. `urls` fetches the files that are given by URL.
`ultralytics_adapter` is the only module that imports `ultralytics`, for its tracker.
"""
