"""Training on images whose labels are incomplete.

`supervision` runs in every step: it keeps the loss from teaching what an image does not vouch for.
"""
