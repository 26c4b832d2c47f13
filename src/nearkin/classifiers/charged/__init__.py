"""Potentials with a charge for each reference, solved so that they fit the targets."""
