"""Each module has the pages of one subject, and the actions that they offer."""
