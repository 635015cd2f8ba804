"""From annotations through datasets, training and evaluation to the model in service."""
