"""Pictures. `drawing` puts boxes on images with text in one of `fonts`, and `plots` draws a run's charts."""
