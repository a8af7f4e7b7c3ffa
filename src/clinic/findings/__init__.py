"""Findings, the registry of rules, and the renderers. Everything that Clinic learns ends here."""
