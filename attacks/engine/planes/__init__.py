"""Planes, the layers of a reference model that D²B bounds: their statistics and distances."""
