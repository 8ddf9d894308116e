"""What `val.py --report` writes. `write` runs the steps.

`findings` judges the detections and the labels. `tables` writes the findings as errors.csv and suspects.csv. `page`
picks what a reader should see first, and fills the template report.html with that, with `pictures` and with `charts`.
"""
