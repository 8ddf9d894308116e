"""One reader for each label format. All of them return `Annotations`."""
