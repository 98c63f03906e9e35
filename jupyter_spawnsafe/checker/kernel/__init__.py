"""Checks of a whole session: its cells and its objects together."""
