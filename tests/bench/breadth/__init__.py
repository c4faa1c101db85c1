"""Every feature through every interface, at two sizes, beside PostgreSQL alone."""
