"""Help for writing an agent: a template and a checker."""
