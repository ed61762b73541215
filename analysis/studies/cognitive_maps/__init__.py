"""Questions asked of one cognitive map, and the replication of Giabbanelli (2014)."""
