"""Loss, geometry, metrics and plots. Imports no sibling folder."""
