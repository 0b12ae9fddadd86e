"""Several nodes on one PostgreSQL, which holds the data and decides who owns each vhost."""
