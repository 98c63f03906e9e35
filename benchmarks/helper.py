"""Stands for a module of the user's own, beside workloads.py."""


class Sample:
    def __init__(self, path, label):
        self.path = path
        self.label = label


def double(x):
    return 2 * x
