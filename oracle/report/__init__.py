"""Reports: JUnit XML, self-contained pages, and what a campaign shows."""
