"""The work of the commands. A script checks its flags with `options/`, and then calls one folder:

- train.py calls `training/`, which validates with `evaluation/`;
- val.py calls `evaluation/`, which runs the network with `detection/`;
- detect.py and `load` call `detection/`, which runs any format with `backends/`;
- export.py calls `exporting/`, which writes each format with `backends/`;
- check.py calls `check/`.

`weights/` finds, reads and writes weight files for them. They also share `devices` and `gpus`, the run folders of
`runs`, the file names of `output_names`, the choice of `classes`, and the confidence `thresholds`.
"""
