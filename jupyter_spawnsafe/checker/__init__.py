"""Rules, findings and reports, and the three checks: of text, of live objects and of a whole kernel."""
