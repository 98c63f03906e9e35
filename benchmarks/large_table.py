"""Stands for a module of the user's own that loads its data on import."""

import numpy

TABLE = numpy.ones(200_000_000, "u1")
