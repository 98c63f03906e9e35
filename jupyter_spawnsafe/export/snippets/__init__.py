"""The definitions that only the exporter copies into scripts. `translate.snippets` has the rules for writing one."""
