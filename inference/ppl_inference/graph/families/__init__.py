"""The conjugate families that a table can have, one in each file."""
