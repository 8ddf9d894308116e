"""Networks and their builders. Imports no sibling folder."""
