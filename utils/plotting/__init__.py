"""Pictures. Class and file names are shown as typed, in one of the installed `fonts` that has their characters.

`drawing` puts boxes on an image, and `sheets` lays such images out in a grid. `plots` draws a run's charts.
"""
