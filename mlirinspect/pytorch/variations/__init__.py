"""A model that is changed in one respect, for an experiment."""
