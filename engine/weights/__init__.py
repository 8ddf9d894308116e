"""Weight files. `locate` finds the file that a user named, and the reader of its format returns `Weights`."""
