"""From a model and a corpus to a record of the fit."""
