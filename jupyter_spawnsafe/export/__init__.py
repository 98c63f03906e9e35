"""Rewrite a notebook as a script that gives the same result under spawn."""
