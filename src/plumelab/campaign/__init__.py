"""A campaign of DNS: its config, design, cost plan, jobs, status and database."""
