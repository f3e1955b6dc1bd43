"""Jinja templates and message catalogues of the reports, the playbook and the monitoring page."""
