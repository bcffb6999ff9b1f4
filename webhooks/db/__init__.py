"""Running SQL on both databases: statements, transactions, connections and shared commits."""
