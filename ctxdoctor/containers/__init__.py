"""Files as records: JSON Lines, JSON documents, SQLite stores and configs, whatever harness wrote them."""
